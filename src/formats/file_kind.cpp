#include "formats/file_kind.h"

#include <algorithm>
#include <functional>

#include "base/error.h"

namespace outboard::formats {
namespace {

std::string_view start_of_text(std::string_view bytes) {
  bytes = bytes.substr(0, size_t{64} << 10);
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  return bytes.substr(std::min(bytes.find_first_not_of(" \t\r\n"), bytes.size()));
}

bool has_usual_name(const Candidate& file) {
  return file.name == "model.safetensors.index.json" || file.name == "model.safetensors" ||
         file.name == "pytorch_model.bin";
}

}  // namespace

FileKind kind_by_content(std::string_view bytes) {
  constexpr std::string_view kShortLengthThenBrace("\0\0\0\0{", 5);
  if (bytes.starts_with("GGUF")) return FileKind::gguf;
  if (bytes.starts_with(kZipMagic)) return FileKind::pytorch;
  // First, because a header's length can look like the start of a pickle or of JSON.
  if (bytes.size() > 8 && bytes.substr(4, 5) == kShortLengthThenBrace) return FileKind::safetensors;
  if (bytes.size() > 1 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5) {
    return FileKind::pytorch;
  }
  const std::string_view text = start_of_text(bytes);
  const bool is_index = text.starts_with('{') && text.find("\"weight_map\"") != text.npos;
  return is_index ? FileKind::shard_index : FileKind::unknown;
}

FileKind kind_by_name(std::string_view name) {
  if (name.ends_with(".index.json")) return FileKind::shard_index;
  if (name.ends_with(".safetensors")) return FileKind::safetensors;
  if (name.ends_with(".gguf")) return FileKind::gguf;
  const bool is_pytorch = name.ends_with(".pth") || name.ends_with(".pt") || name.ends_with(".bin");
  return is_pytorch ? FileKind::pytorch : FileKind::unknown;
}

void refuse_placeholder(std::string_view bytes) {
  require(!bytes.empty(), "the file is empty");
  const std::string_view text = start_of_text(bytes);
  require(!text.starts_with("version https://git-lfs"),
          "this is a Git LFS pointer, not the file itself: run `git lfs pull` in its repository");
  require(!text.starts_with("<!") && !text.starts_with("<html"),
          "this is a web page, not the file itself: download it by its raw link");
}

std::string choose_model(std::vector<Candidate> files) {
  std::erase_if(files, [](const Candidate& file) { return file.kind == FileKind::unknown; });
  require(!files.empty(), "it holds no safetensors, GGUF or PyTorch file");
  // An index of PyTorch's or another library's shards often lies beside the same model.
  if (std::ranges::any_of(files, has_usual_name)) std::erase_if(files, std::not_fn(has_usual_name));
  const FileKind best = std::ranges::min(files, {}, &Candidate::kind).kind;
  std::erase_if(files, [&](const Candidate& file) { return file.kind != best; });
  if (files.size() == 1) return files[0].name;

  std::ranges::sort(files, {}, &Candidate::name);
  std::string names;
  for (const Candidate& file : files) names += (names.empty() ? "" : ", ") + file.name;
  fail(ErrorCode::invalid_argument, "it holds {} models, so add the name of one: {}", files.size(),
       names);
}

}  // namespace outboard::formats
