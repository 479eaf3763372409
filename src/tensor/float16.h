// The two 16-bit float formats, as bit patterns. Narrowing rounds to nearest, ties to even.
#pragma once

#include <cstdint>
#include <cstring>

#include "base/portable.h"

namespace outboard {

/// Reads a T at an address that is aligned for it.
template <typename T>
OUTBOARD_PORTABLE T load(const void* address) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  return *static_cast<const T*>(address);  // GPU compilers turn memcpy into byte loads.
#else
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
#endif
}

template <typename T>
OUTBOARD_PORTABLE void store(void* address, T value) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  *static_cast<T*>(address) = value;
#else
  std::memcpy(address, &value, sizeof value);
#endif
}

/// std::bit_cast, which GPU compilers lack.
template <typename To, typename From>
OUTBOARD_PORTABLE To reinterpret_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

OUTBOARD_PORTABLE float f16_to_float(uint16_t bits) {
#if defined(__CUDA_ARCH__)
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#elif defined(__HIP_DEVICE_COMPILE__)
  return static_cast<float>(reinterpret_bits<_Float16>(bits));
#else
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t rest = (bits & 0x7fffU) << 13;
  if (rest >= 0x0f800000U) return reinterpret_bits<float>(sign | 0x7f800000U | rest);
  // No step makes a subnormal float, which a host program may have asked to be flushed to zero.
  const float magnitude = rest < 0x00800000U ? static_cast<float>(bits & 0x3ffU) * 0x1p-24F
                                             : reinterpret_bits<float>(rest + 0x38000000U);
  return reinterpret_bits<float>(sign | reinterpret_bits<uint32_t>(magnitude));
#endif
}

OUTBOARD_PORTABLE uint16_t float_to_f16(float value) {
#if defined(__CUDA_ARCH__)
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#elif defined(__HIP_DEVICE_COMPILE__)
  return reinterpret_bits<uint16_t>(static_cast<_Float16>(value));
#else
  const auto bits = reinterpret_bits<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000U;
  const uint32_t magnitude = bits & 0x7fffffffU;
  uint32_t narrow = 0;
  if (magnitude > 0x7f800000U) {
    narrow = 0x7fffU;
  } else if (magnitude >= 0x47800000U) {  // 2^16 and more
    narrow = 0x7c00U;
  } else if (magnitude < 0x38800000U) {  // Below 2^-14: adding 0.5 rounds to steps of 2^-24.
    narrow = reinterpret_bits<uint32_t>(reinterpret_bits<float>(magnitude) + 0.5F) - 0x3f000000U;
  } else {
    narrow = (magnitude - 0x38000000U + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
  }
  return static_cast<uint16_t>(sign | narrow);
#endif
}

OUTBOARD_PORTABLE float bf16_to_float(uint16_t bits) {
  return reinterpret_bits<float>(static_cast<uint32_t>(bits) << 16);
}

OUTBOARD_PORTABLE uint16_t float_to_bf16(float value) {
  const auto bits = reinterpret_bits<uint32_t>(value);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return static_cast<uint16_t>((bits >> 16) | 0x40U);
  return static_cast<uint16_t>((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

OUTBOARD_PORTABLE float load_f16(const void* address) {
  return f16_to_float(load<uint16_t>(address));
}

}  // namespace outboard
