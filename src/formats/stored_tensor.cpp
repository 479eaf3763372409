#include "formats/stored_tensor.h"

#include <algorithm>
#include <cstring>

#include "base/checked.h"
#include "tensor/convert.h"

namespace outboard::formats {
namespace {

constexpr size_t kMostExtents = 8;

int64_t count_elements(const Extents& shape) {
  require(shape.size() <= kMostExtents, "{} dimensions are too many", shape.size());
  int64_t count = 1;
  for (const int64_t extent : shape) {
    require(extent >= 0, "the extent {} is negative", extent);
    // An empty tensor's other extents must be safe to multiply too.
    count = checked_multiply(count, std::max<int64_t>(extent, 1));
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

}  // namespace

SharedBytes::SharedBytes(std::vector<std::byte> bytes) {
  const auto kept = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  *this = SharedBytes(*kept, kept);
}

int64_t StoredTensor::elements() const { return count_elements(shape); }

std::vector<float> StoredTensor::to_floats() const {
  std::vector<float> values(elements());
  decode_row(type, bytes.data(), values);
  return values;
}

StoredTensor StoredTensor::transposed() const {
  require(shape.size() == 2, "a tensor of shape {} is no matrix", describe(shape));
  if (is_quantised(type)) {
    const auto values = std::make_shared<const std::vector<float>>(to_floats());
    return StoredTensor{Type::f32, shape, {std::as_bytes(std::span(*values)), values}}.transposed();
  }
  const int64_t rows = shape[0];
  const int64_t columns = shape[1];
  const int64_t size = type_info(type).block_bytes;
  std::vector<std::byte> swapped(bytes.size());
  for (int64_t i = 0; i < rows * columns; ++i) {
    std::memcpy(&swapped[(i % columns * rows + i / columns) * size], &bytes[i * size], size);
  }
  return {type, {columns, rows}, SharedBytes(std::move(swapped))};
}

int64_t dense_bytes(Type type, const Extents& shape) {
  const TypeInfo& info = type_info(type);
  const int64_t count = count_elements(shape);
  const int64_t columns = shape.empty() ? 1 : shape.back();
  require(columns % info.block_elements == 0, "rows of {} are not whole blocks of {}", columns,
          info.name);
  return checked_multiply<int64_t>(count / info.block_elements, info.block_bytes);
}

std::string describe(const Extents& shape) {
  std::string text;
  for (const int64_t extent : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", extent);
  return "[" + text + "]";
}

}  // namespace outboard::formats
