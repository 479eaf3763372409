// A header, keys with typed values, a list of tensors, and then their data.
#include <algorithm>
#include <optional>

#include "formats/byte_reader.h"
#include "formats/mapped_file.h"
#include "formats/readers.h"
#include "tensor/ggml_types.h"

namespace outboard::formats {
namespace {

enum class ValueKind : uint32_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  boolean,
  string,
  array,
  u64,
  i64,
  f64,
};

MetadataValue gguf_scalar(ByteReader& reader, ValueKind kind) {
  switch (kind) {
    case ValueKind::boolean:
    case ValueKind::u8: return int64_t{reader.number<uint8_t>()};
    case ValueKind::i8: return int64_t{reader.number<int8_t>()};
    case ValueKind::u16: return int64_t{reader.number<uint16_t>()};
    case ValueKind::i16: return int64_t{reader.number<int16_t>()};
    case ValueKind::u32: return int64_t{reader.number<uint32_t>()};
    case ValueKind::i32: return int64_t{reader.number<int32_t>()};
    case ValueKind::u64:
    case ValueKind::i64: return reader.number<int64_t>();
    case ValueKind::f32: return double{reader.number<float>()};
    case ValueKind::f64: return reader.number<double>();
    case ValueKind::string: return std::string(reader.counted_text<uint64_t>());
    case ValueKind::array: fail(ErrorCode::invalid_argument, "arrays of arrays are not supported");
  }
  fail(ErrorCode::invalid_argument, "the value type {} is unknown", static_cast<uint32_t>(kind));
}

std::optional<MetadataValue> gguf_value(ByteReader& reader) {
  const auto kind = reader.number<ValueKind>();
  if (kind != ValueKind::array) return gguf_scalar(reader, kind);
  const auto item_kind = reader.number<ValueKind>();
  std::vector<std::string> strings;
  // Each item takes a byte or more, so the file's end bounds the loop.
  for (auto left = reader.number<uint64_t>(); left > 0; --left) {
    MetadataValue item = gguf_scalar(reader, item_kind);
    if (auto* text = std::get_if<std::string>(&item)) strings.push_back(std::move(*text));
  }
  if (item_kind != ValueKind::string) return std::nullopt;
  return strings;
}

struct GgufEntry {
  std::string name;
  Extents shape;
  uint32_t type = 0;
  uint64_t offset = 0;
};

GgufEntry gguf_entry(ByteReader& reader) {
  GgufEntry entry{.name = std::string(reader.counted_text<uint64_t>())};
  const auto rank = reader.number<uint32_t>();
  require(rank <= 4, "tensor {}: {} dimensions are too many", entry.name, rank);
  for (uint32_t i = 0; i < rank; ++i) entry.shape.push_back(reader.number<int64_t>());
  std::ranges::reverse(entry.shape);
  entry.type = reader.number<uint32_t>();
  entry.offset = reader.number<uint64_t>();
  return entry;
}

uint64_t gguf_alignment(const TensorFile& file) {
  const auto* given = file.find_metadata<int64_t>("general.alignment");
  const auto alignment = static_cast<uint64_t>(given != nullptr ? *given : 32);
  require(std::has_single_bit(alignment), "the alignment {} is not a power of two", alignment);
  return alignment;
}

}  // namespace

TensorFile read_gguf(const SharedBytes& bytes) {
  ByteReader reader(bytes);
  reader.text(4);
  const auto version = reader.number<uint32_t>();
  require(version != 2U << 24 && version != 3U << 24, "big-endian GGUF is not supported");
  require(version == 2 || version == 3, "GGUF version {} is not supported", version);
  const auto tensor_count = reader.number<uint64_t>();
  const auto key_count = reader.number<uint64_t>();

  TensorFile file;
  for (uint64_t i = 0; i < key_count; ++i) {
    const std::string key(reader.counted_text<uint64_t>());
    reading("key " + key, [&] {
      if (auto value = gguf_value(reader)) file.metadata[key] = std::move(*value);
    });
  }
  const auto* parts = file.find_metadata<int64_t>("split.count");
  require(parts == nullptr || *parts <= 1,
          "this is one part of a split model: join the parts with llama-gguf-split --merge");

  std::vector<GgufEntry> entries;
  while (entries.size() < tensor_count) entries.push_back(gguf_entry(reader));
  const uint64_t alignment = gguf_alignment(file);
  const uint64_t data = (reader.position() + alignment - 1) / alignment * alignment;
  SizeAllowance allowance(bytes.size());
  for (const GgufEntry& entry : entries) {
    reading("tensor " + entry.name, [&] {
      const std::optional<Type> type = find_ggml_type(entry.type);
      require(type.has_value(), "ggml type {} is not supported", entry.type);
      const int64_t size = dense_bytes(*type, entry.shape);
      add_tensor(file, entry.name,
                 {*type, entry.shape, reader.bytes_at(checked_add(data, entry.offset), size)});
      allowance.take(size);
    });
  }
  return file;
}

}  // namespace outboard::formats
