#include "formats/tensor_file.h"

#include <set>

#include "base/log.h"
#include "formats/file_kind.h"
#include "formats/json.h"
#include "formats/mapped_file.h"
#include "formats/readers.h"

namespace outboard::formats {
namespace {

namespace fs = std::filesystem;

// A damaged model is still found by its name, so that opening it says what is wrong.
FileKind kind_in_folder(const fs::path& file) {
  const FileKind by_name = kind_by_name(file.string());
  try {
    const FileKind by_content = kind_by_content(map_file(file).text());
    return by_content != FileKind::unknown ? by_content : by_name;
  } catch (const Error&) {
    return by_name;
  }
}

fs::path model_in_folder(const fs::path& folder) {
  std::vector<Candidate> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    std::error_code ignored;
    if (name.starts_with('.') || entry->is_directory(ignored)) continue;
    files.push_back({name, kind_in_folder(entry->path())});
  }
  require(!error, "cannot list {}: {}", folder.string(), error.message());
  fs::path chosen;
  reading(folder.string(), [&] { chosen = folder / choose_model(std::move(files)); });
  return chosen;
}

TensorFile read_shards(const fs::path& folder, std::string_view index) {
  std::map<std::string, TensorFile> shards;
  TensorFile whole;
  for (const std::string& name : shard_names(index)) {
    const SharedBytes bytes = map_file(folder / name);
    reading(name, [&] { shards[name] = parse_tensor_file(bytes); });
    whole.metadata.merge(shards[name].metadata);
  }
  const Json parsed = Json::parse(index);
  for (const Json& entry : parsed.at("weight_map").children()) {
    const auto& tensors = shards[entry.text()].tensors;
    const auto found = tensors.find(entry.key);
    require(found != tensors.end(), "tensor {} is missing from {}", entry.key, entry.text());
    whole.tensors.insert(*found);
  }
  return whole;
}

void add_config(TensorFile& file) try {
  const SharedBytes bytes = map_file(file.path.parent_path() / "config.json");
  const Json config = Json::parse(bytes.text());
  for (const Json& entry : config.children()) {
    std::visit(
        [&]<typename T>(const T& value) {
          if constexpr (std::is_constructible_v<MetadataValue, T>) {
            file.metadata.emplace("config." + entry.key, value);
          }
        },
        entry.value);
  }
} catch (const Error& error) {
  log::debug("going on without a config.json: {}", error.what());
}

}  // namespace

std::vector<std::string> shard_names(std::string_view index) {
  std::set<std::string> names;
  const Json parsed = Json::parse(index);
  for (const Json& entry : parsed.at("weight_map").children()) {
    const std::string& name = entry.text();
    require(!name.empty() && name[0] != '.' && name.find('/') == std::string::npos,
            "the shard '{}' is not a file beside its index", name);
    names.insert(name);
  }
  return {names.begin(), names.end()};
}

TensorFile parse_tensor_file(const SharedBytes& bytes) {
  switch (kind_by_content(bytes.text())) {
    case FileKind::safetensors: return read_safetensors(bytes);
    case FileKind::gguf: return read_gguf(bytes);
    case FileKind::pytorch:
      return bytes.text().starts_with(kZipMagic) ? read_pytorch_archive(bytes)
                                                 : read_pytorch_stream(bytes);
    case FileKind::shard_index:
    case FileKind::unknown: break;
  }
  refuse_placeholder(bytes.text());
  require(bytes.size() > 8, "the file is cut off: it has only {} bytes", bytes.size());
  require(!bytes.text().starts_with("fmgg"),
          "this is rwkv.cpp's own format: use the file that it was converted from");
  fail(ErrorCode::invalid_argument, "this is not a safetensors, GGUF or PyTorch file");
}

TensorFile open_tensor_file(const fs::path& path) {
  std::error_code ignored;
  const fs::path chosen = fs::is_directory(path, ignored) ? model_in_folder(path) : path;
  const SharedBytes bytes = map_file(chosen);
  TensorFile file;
  reading(chosen.string(), [&] {
    file = kind_by_content(bytes.text()) == FileKind::shard_index
               ? read_shards(chosen.parent_path(), bytes.text())
               : parse_tensor_file(bytes);
  });
  file.path = chosen;
  add_config(file);
  return file;
}

}  // namespace outboard::formats
