#include "formats/scalar_types.h"

#include <algorithm>
#include <array>

#include "base/checked.h"
#include "tensor/float16.h"

namespace outboard::formats {
namespace {

template <typename From, typename To>
SharedBytes convert_scalars(const SharedBytes& from) {
  const size_t count = from.size() / sizeof(From);
  std::vector<std::byte> to(count * sizeof(To));
  for (size_t i = 0; i < count; ++i) {
    store(&to[i * sizeof(To)], static_cast<To>(load<From>(&from[i * sizeof(From)])));
  }
  return SharedBytes(std::move(to));
}

constexpr auto kScalarTypes = std::to_array<ScalarType>({
    {"F32", "torch.FloatStorage", 4, Type::f32},
    {"F16", "torch.HalfStorage", 2, Type::f16},
    {"BF16", "torch.BFloat16Storage", 2, Type::bf16},
    {"F64", "torch.DoubleStorage", 8, Type::f32, convert_scalars<double, float>},
    {"BOOL", "torch.BoolStorage", 1, Type::i8},
    {"U8", "torch.ByteStorage", 1, Type::i16, convert_scalars<uint8_t, int16_t>},
    {"I8", "torch.CharStorage", 1, Type::i8},
    {"I16", "torch.ShortStorage", 2, Type::i16},
    {"I32", "torch.IntStorage", 4, Type::i32},
    {"I64", "torch.LongStorage", 8, Type::i64},
});

const ScalarType* find_scalar_type(std::string_view ScalarType::* field, std::string_view name) {
  const auto* found = std::ranges::find(kScalarTypes, name, field);
  return found == kScalarTypes.end() ? nullptr : found;
}

}  // namespace

int64_t ScalarType::bytes_of(const Extents& shape) const {
  return checked_multiply(dense_bytes(Type::i8, shape), bytes);
}

StoredTensor ScalarType::tensor(Extents shape, const SharedBytes& data) const {
  return {type, std::move(shape), convert != nullptr ? convert(data) : data};
}

const ScalarType* find_safetensors_type(std::string_view name) {
  return find_scalar_type(&ScalarType::safetensors_name, name);
}

const ScalarType* find_storage_class(std::string_view name) {
  return find_scalar_type(&ScalarType::storage_class, name);
}

}  // namespace outboard::formats
