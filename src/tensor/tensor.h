#pragma once

#include <cmath>
#include <cstddef>

#include "tensor/float16.h"
#include "tensor/layout.h"

namespace outboard {

/// A layout at an address on some device: what a kernel works on.
struct Tensor : Layout {
  std::byte* data = nullptr;  ///< Null for an optional input that was left out.
  bool packed = false;        ///< In the device's own weight layout; the strides do not apply.

  OUTBOARD_PORTABLE explicit operator bool() const { return data != nullptr; }
  OUTBOARD_PORTABLE std::byte* row(int64_t index) const { return data + row_offset(index); }
  OUTBOARD_PORTABLE std::byte* row(int64_t i1, int64_t i2, int64_t i3) const {
    return data + row_offset(i1, i2, i3);
  }

  /// Whether rows are dense and each starts at a multiple of `bytes`.
  bool has_aligned_rows(int64_t bytes) const {
    return reinterpret_cast<uintptr_t>(data) % bytes == 0 && has_row_pitch(bytes);
  }
};

/// One element of a float type.
OUTBOARD_PORTABLE float load_float(Type type, const void* address) {
  if (type == Type::f32) return load<float>(address);
  const auto bits = load<uint16_t>(address);
  return type == Type::f16 ? f16_to_float(bits) : bf16_to_float(bits);
}

OUTBOARD_PORTABLE void store_float(Type type, void* address, float value) {
  if (type == Type::f32) {
    store(address, value);
  } else {
    store(address, type == Type::f16 ? float_to_f16(value) : float_to_bf16(value));
  }
}

/// One element of i32 or i64.
OUTBOARD_PORTABLE int64_t load_index(Type type, const void* address) {
  return type == Type::i64 ? load<int64_t>(address) : load<int32_t>(address);
}

/// Rounds toward zero and saturates; NaN gives 0.
OUTBOARD_PORTABLE int32_t float_to_i32(float value) {
  if (value >= 0x1p31F) return INT32_MAX;
  if (value >= -0x1p31F) return static_cast<int32_t>(value);
  return value < 0 ? INT32_MIN : 0;
}

/// Rounds to nearest, ties to even, and saturates; NaN gives 0.
template <typename Narrow, int kLeast, int kMost>
OUTBOARD_PORTABLE Narrow float_to_narrow(float value) {
  if (value >= kMost) return kMost;
  if (value > kLeast) return static_cast<Narrow>(static_cast<int>(rintf(value)));
  return value < 0 ? kLeast : 0;
}

/// One element of a type for which is_scalar_number holds.
OUTBOARD_PORTABLE float load_number(Type type, const void* address) {
  if (is_float(type)) return load_float(type, address);
  switch (type) {
    case Type::u8: return load<uint8_t>(address);
    case Type::u16: return load<uint16_t>(address);
    case Type::i8: return load<int8_t>(address);
    case Type::i16: return load<int16_t>(address);
    default: return static_cast<float>(load<int32_t>(address));
  }
}

OUTBOARD_PORTABLE void store_number(Type type, void* address, float value) {
  if (is_float(type)) return store_float(type, address, value);
  switch (type) {
    case Type::u8: return store(address, float_to_narrow<uint8_t, 0, UINT8_MAX>(value));
    case Type::u16: return store(address, float_to_narrow<uint16_t, 0, UINT16_MAX>(value));
    case Type::i8: return store(address, float_to_narrow<int8_t, INT8_MIN, INT8_MAX>(value));
    case Type::i16: return store(address, float_to_narrow<int16_t, INT16_MIN, INT16_MAX>(value));
    default: return store(address, float_to_i32(value));
  }
}

}  // namespace outboard
