#include "formats/writers.h"

#include <zip.h>

#include "base/error.h"
#include "tensor/convert.h"

namespace outboard::formats {
namespace {

template <typename T>
std::string raw_number(T value) {
  return raw<T>({value});
}

std::string gguf_text(const std::string& text) { return raw_number<uint64_t>(text.size()) + text; }

std::string gguf_value(const MetadataValue& value) {
  const auto kind = raw_number<uint32_t>;
  if (const auto* integer = std::get_if<int64_t>(&value)) return kind(4) + kind(*integer);
  if (const auto* real = std::get_if<double>(&value)) return kind(6) + raw_number<float>(*real);
  if (const auto* text = std::get_if<std::string>(&value)) return kind(8) + gguf_text(*text);
  const auto& texts = std::get<std::vector<std::string>>(value);
  std::string bytes = kind(9) + kind(8) + raw_number<uint64_t>(texts.size());
  for (const std::string& text : texts) bytes += gguf_text(text);
  return bytes;
}

struct TypeNames {
  uint32_t gguf;
  const char* safetensors;
  const char* storage_class;
};

TypeNames names_of(Type type) {
  switch (type) {
    case Type::f32: return {0, "F32", "FloatStorage"};
    case Type::f16: return {1, "F16", "HalfStorage"};
    case Type::bf16: return {30, "BF16", "BFloat16Storage"};
    case Type::q8_0: return {8, "", ""};
    default: fail(ErrorCode::unsupported, "the tests write no {}", type_info(type).name);
  }
}

std::string pickled_integer(int64_t value) {
  if (value >= 0 && value < 256) return "K" + raw_number<uint8_t>(value);
  return "\x8a\x08" + raw_number(value);
}

std::string pickled_tuple(const Extents& extents) {
  std::string bytes = "(";
  for (const int64_t extent : extents) bytes += pickled_integer(extent);
  return bytes + "t";
}

std::string whole_pickle(std::string_view object) { return fmt::format("\x80\x02{}.", object); }

}  // namespace

SharedBytes shared(std::string_view bytes) {
  const auto view = std::as_bytes(std::span(bytes));
  return SharedBytes(std::vector(view.begin(), view.end()));
}

StoredTensor make_tensor(Type type, const Extents& shape, const std::vector<float>& values) {
  std::vector<std::byte> bytes(dense_bytes(type, shape));
  encode_row(type, values, bytes.data());
  return {type, shape, SharedBytes(std::move(bytes))};
}

std::string safetensors_file(std::string_view header, std::string_view data) {
  return raw_number<uint64_t>(header.size()).append(header).append(data);
}

std::string safetensors_file(const Tensors& tensors) {
  std::string header = R"({"__metadata__":{"format":"pt"})";
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    header += fmt::format(R"(,"{}":{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", name,
                          names_of(tensor.type).safetensors, describe(tensor.shape), data.size(),
                          data.size() + tensor.bytes.size());
    data += tensor.bytes.text();
  }
  return safetensors_file(header + "}", data);
}

std::string gguf_file(const Tensors& tensors, const Metadata& metadata) {
  const auto align = [](std::string& bytes) { bytes.resize((bytes.size() + 31) / 32 * 32); };
  std::string header =
      "GGUF" + raw_number<uint32_t>(3) + raw<uint64_t>({tensors.size(), metadata.size()});
  for (const auto& [key, value] : metadata) header += gguf_text(key) + gguf_value(value);
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    align(data);
    header += gguf_text(name) + raw_number<uint32_t>(tensor.shape.size()) +
              raw(Extents(tensor.shape.rbegin(), tensor.shape.rend())) +
              raw_number(names_of(tensor.type).gguf) + raw_number<uint64_t>(data.size());
    data += tensor.bytes.text();
  }
  align(header);
  return header + data;
}

std::string zip_file(const std::map<std::string, std::string>& entries, bool compressed) {
  zip_source_t* memory = zip_source_buffer_create(nullptr, 0, 0, nullptr);
  zip_source_keep(memory);
  zip_t* archive = zip_open_from_source(memory, ZIP_TRUNCATE, nullptr);
  for (const auto& [name, data] : entries) {
    const zip_int64_t index = zip_file_add(
        archive, name.c_str(), zip_source_buffer(archive, data.data(), data.size(), 0), 0);
    zip_set_file_compression(archive, index, compressed ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 0);
  }
  zip_close(archive);
  zip_stat_t status;
  zip_source_stat(memory, &status);
  std::string bytes(status.size, '\0');
  zip_source_open(memory);
  zip_source_read(memory, bytes.data(), bytes.size());
  zip_source_close(memory);
  zip_source_free(memory);
  return bytes;
}

std::string pickled_text(std::string_view text) {
  return ("X" + raw_number<uint32_t>(text.size())).append(text);
}

std::string pickled_view(std::string_view storage_class, std::string_view key, int64_t offset,
                         const Extents& shape, const Extents& strides) {
  return fmt::format(
      "ctorch._utils\n_rebuild_tensor_v2\n(({}ctorch\n{}\n{}{}{}tQ{}{}{}\x89"
      "ccollections\nOrderedDict\n)RtR",
      pickled_text("storage"), storage_class, pickled_text(key), pickled_text("cpu"),
      pickled_integer(0), pickled_integer(offset), pickled_tuple(shape), pickled_tuple(strides));
}

std::string pickled_dictionary(std::string_view members) {
  return fmt::format("ccollections\nOrderedDict\n)R({}u", members);
}

std::string pytorch_archive(std::string_view object, const Storages& storages, bool compressed) {
  std::map<std::string, std::string> entries{{"model/data.pkl", whole_pickle(object)},
                                             {"model/byteorder", "little"}};
  for (const auto& [key, data] : storages) entries["model/data/" + key] = data;
  return zip_file(entries, compressed);
}

std::string pytorch_archive(const Tensors& tensors) {
  std::string members;
  Storages storages;
  for (const auto& [name, tensor] : tensors) {
    Extents strides;
    int64_t elements = tensor.elements();
    for (const int64_t extent : tensor.shape) strides.push_back(elements /= extent);
    const std::string key = std::to_string(storages.size());
    members += pickled_text(name) +
               pickled_view(names_of(tensor.type).storage_class, key, 0, tensor.shape, strides);
    storages[key] = tensor.bytes.text();
  }
  return pytorch_archive(pickled_dictionary(members), storages);
}

std::string pytorch_stream(std::string_view object, const Storages& storages) {
  std::string keys;
  std::string data;
  for (const auto& [key, bytes] : storages) {
    keys += pickled_text(key);
    data += raw_number<uint64_t>(bytes.size() / sizeof(float)) + bytes;
  }
  return whole_pickle("\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19") +
         whole_pickle("M\xe9\x03") + whole_pickle("}") + whole_pickle(object) +
         whole_pickle("](" + keys + "e") + data;
}

}  // namespace outboard::formats
