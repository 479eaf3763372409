// Four neighbouring elements of a float type at a time, for the kernels that should be as fast as
// a copy. A thread asks for all its quads before it uses one, and looks at the type once for all.
#pragma once

#include "device/gpu/kernels/platform.cuh"
#include "tensor/tensor.h"

namespace outboard::gpu {

OUTBOARD_PORTABLE int quad_bytes(Type type) { return type == Type::f32 ? 16 : 8; }

inline bool has_aligned_quads(const Tensor& tensor) {
  return tensor.has_aligned_rows(quad_bytes(tensor.type));
}

/// Under this, a kernel's latency counts for more than its bandwidth.
inline bool is_large(const Layout& layout) { return layout.elements() >= 1 << 20; }

/// Of f16 or bf16, as is narrow_pair.
OUTBOARD_DEVICE float2 widen_pair(Type type, uint32_t pair) {
  if (type == Type::f16) return __half22float2(reinterpret_bits<__half2>(pair));
  return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000U)};
}

/// Both round to nearest, ties to even.
OUTBOARD_DEVICE uint32_t narrow_pair(Type type, float first, float second) {
  if (type == Type::f16) return reinterpret_bits<uint32_t>(__floats2half2_rn(first, second));
#if defined(OUTBOARD_GPU_PTX) && __CUDA_ARCH__ >= 800
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
#else
  return float_to_bf16(first) | uint32_t{float_to_bf16(second)} << 16;
#endif
}

template <int kCount>
struct Quads {
  float at[4 * kCount];

  /// Quad i is number `index(i)` from `base`.
  template <typename Index>
  OUTBOARD_DEVICE void read(Type type, const std::byte* base, const Index& index) {
    if (type == Type::f32) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const float4 four = reinterpret_cast<const float4*>(base)[index(i)];
        set_pair(2 * i, {four.x, four.y});
        set_pair(2 * i + 1, {four.z, four.w});
      }
      return;
    }
    uint32_t pairs[2 * kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const uint2 two = reinterpret_cast<const uint2*>(base)[index(i)];
      pairs[2 * i] = two.x;
      pairs[2 * i + 1] = two.y;
    }
    if (type == Type::f16) {
#pragma unroll
      for (int i = 0; i < 2 * kCount; ++i) set_pair(i, widen_pair(Type::f16, pairs[i]));
    } else {
#pragma unroll
      for (int i = 0; i < 2 * kCount; ++i) set_pair(i, widen_pair(Type::bf16, pairs[i]));
    }
  }

  /// Leaves out those whose number is `end` or more.
  template <typename Index>
  OUTBOARD_DEVICE void write(Type type, std::byte* base, const Index& index, uint32_t end) const {
    if (type == Type::f32) return write_as<Type::f32>(base, index, end);
    if (type == Type::f16) return write_as<Type::f16>(base, index, end);
    write_as<Type::bf16>(base, index, end);
  }

  template <typename Transform>
  OUTBOARD_DEVICE void map(const Transform& transform) {
#pragma unroll
    for (float& value : at) value = transform(value);
  }

  template <typename Combine>
  OUTBOARD_DEVICE void combine(const Quads& other, const Combine& combination) {
#pragma unroll
    for (int i = 0; i < 4 * kCount; ++i) at[i] = combination(at[i], other.at[i]);
  }

  /// Of all the values of quad i.
  template <typename Combine>
  OUTBOARD_DEVICE float fold(int i, const Combine& combination) const {
    return combination(combination(at[4 * i], at[4 * i + 1]),
                       combination(at[4 * i + 2], at[4 * i + 3]));
  }

 private:
  OUTBOARD_DEVICE void set_pair(int i, float2 pair) {
    at[2 * i] = pair.x;
    at[2 * i + 1] = pair.y;
  }

  template <Type kType, typename Index>
  OUTBOARD_DEVICE void write_as(std::byte* base, const Index& index, uint32_t end) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (static_cast<uint32_t>(index(i)) >= end) continue;
      const float4 four{at[4 * i], at[4 * i + 1], at[4 * i + 2], at[4 * i + 3]};
      if constexpr (kType == Type::f32) {
        reinterpret_cast<float4*>(base)[index(i)] = four;
      } else {
        reinterpret_cast<uint2*>(base)[index(i)] =
            uint2{narrow_pair(kType, four.x, four.y), narrow_pair(kType, four.z, four.w)};
      }
    }
  }
};

}  // namespace outboard::gpu
