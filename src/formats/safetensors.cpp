// The length of a JSON header in 8 bytes, the header, and then the data.
#include "formats/byte_reader.h"
#include "formats/json.h"
#include "formats/mapped_file.h"
#include "formats/readers.h"
#include "formats/scalar_types.h"

namespace outboard::formats {
namespace {

StoredTensor safetensors_entry(const Json& entry, const ByteReader& data,
                               SizeAllowance& allowance) {
  const std::string& type_name = entry.at("dtype").text();
  const ScalarType* type = find_safetensors_type(type_name);
  require(type != nullptr, "the element type {} is not supported", type_name);
  Extents shape;
  for (const Json& extent : entry.at("shape").children()) shape.push_back(extent.integer());
  const int64_t size = type->bytes_of(shape);

  const std::vector<Json>& offsets = entry.at("data_offsets").children();
  require(offsets.size() == 2, "data_offsets is not a pair");
  const int64_t begin = offsets[0].integer();
  const int64_t end = offsets[1].integer();
  require(0 <= begin && begin <= end && end - begin == size,
          "{} {} takes {} bytes, but its offsets are {} and {}", type_name, describe(shape), size,
          begin, end);
  const SharedBytes bytes = data.bytes_at(data.position() + begin, size);
  allowance.take(size);
  return type->tensor(std::move(shape), bytes);
}

}  // namespace

TensorFile read_safetensors(const SharedBytes& bytes) {
  ByteReader reader(bytes);
  const Json header = Json::parse(reader.counted_text<uint64_t>());
  SizeAllowance allowance(bytes.size());
  TensorFile file;
  for (const Json& entry : header.children()) {
    if (entry.key != "__metadata__") {
      reading("tensor " + entry.key,
              [&] { add_tensor(file, entry.key, safetensors_entry(entry, reader, allowance)); });
    } else if (!std::holds_alternative<std::monostate>(entry.value)) {
      for (const Json& pair : entry.children()) file.metadata[pair.key] = pair.text();
    }
  }
  return file;
}

}  // namespace outboard::formats
