// Reading tensors of any real type and any strides, for the kernels that take whatever comes.
#pragma once

#include "device/gpu/kernels/platform.cuh"
#include "tensor/blocks/formats.h"
#include "tensor/tensor.h"

namespace outboard::gpu {

struct RowIndex {
  int i1;
  int i2;
  int i3;
};

OUTBOARD_DEVICE RowIndex split_row(const Shape& shape, int row) {
  const int plane = row / static_cast<int>(shape[1]);
  return {row % static_cast<int>(shape[1]), plane % static_cast<int>(shape[2]),
          plane / static_cast<int>(shape[2])};
}

OUTBOARD_DEVICE int wrap(int index, int64_t extent) {
  return index < extent ? index : index % static_cast<int>(extent);
}

OUTBOARD_DEVICE std::byte* row_at(const Tensor& tensor, RowIndex at) {
  return tensor.row(at.i1, at.i2, at.i3);
}

/// Of an input that repeats.
OUTBOARD_DEVICE std::byte* repeated_row(const Tensor& tensor, RowIndex at) {
  return tensor.row(wrap(at.i1, tensor.shape[1]), wrap(at.i2, tensor.shape[2]),
                    wrap(at.i3, tensor.shape[3]));
}

/// The first row of the matrix of `shared` that serves matrix (i2, i3) of `users`.
OUTBOARD_DEVICE const std::byte* shared_matrix(const Tensor& shared, const Tensor& users, int i2,
                                               int i3) {
  return shared.row(0, i2 / (static_cast<int>(users.shape[2]) / static_cast<int>(shared.shape[2])),
                    i3 / (static_cast<int>(users.shape[3]) / static_cast<int>(shared.shape[3])));
}

inline bool has_float4_rows(const Tensor& tensor) {
  return tensor.type == Type::f32 && tensor.columns() % 4 == 0 && tensor.has_aligned_rows(16);
}

/// For float types.
OUTBOARD_DEVICE float read(const Tensor& tensor, const std::byte* row, int column) {
  return load_float(tensor.type, row + column * tensor.strides[0]);
}

OUTBOARD_DEVICE void write(const Tensor& tensor, std::byte* row, int column, float value) {
  store_float(tensor.type, row + column * tensor.strides[0], value);
}

// Out of line, or every use would carry all the formats.
static __device__ __noinline__ float read_quantised(Type type, const std::byte* row, int column) {
  float value = 0;
  visit_format(BlockFormats{}, type, [&]<typename Format>(Format) {
    const std::byte* block = row + int64_t{column / Format::kElements} * Format::kBytes;
    value =
        decode_element<Format>(reinterpret_cast<const uint8_t*>(block), column % Format::kElements);
  });
  return value;
}

struct Octet {
  float values[8];
};

/// The formats of KV caches, whose octets are worth unrolling.
using CacheFormats = FormatList<Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL>;

/// `count` is the elements left in the row.
static __device__ __noinline__ Octet read_quantised_octet(Type type, const std::byte* row,
                                                          int column, int count) {
  Octet octet{};
  Affine affine{};
  uint64_t levels = 0;
  visit_format(BlockFormats{}, type, [&]<typename Format>(Format) {
    const auto* block = reinterpret_cast<const uint8_t*>(row) +
                        int64_t{column / Format::kElements} * Format::kBytes;
    if constexpr (Format::kElements == 1) {
#pragma unroll
      for (int i = 0; i < 8; ++i)
        octet.values[i] = i < count ? decode_element<Format>(block + i, 0) : 0;
    } else {
      const int first = column & (Format::kElements - 8);
      affine = read_affine<Format>(block, first / Format::kScaleSpan);
      constexpr int kAtOnce = is_listed<Format>(CacheFormats{}) ? 8 : 1;
#pragma unroll kAtOnce
      for (int i = 0; i < 8; ++i) {
        levels |= uint64_t{static_cast<uint8_t>(level<Format>(read_code<Format>(block, first | i)))}
                  << 8 * i;
      }
    }
  });
  if (type == F8_E4M3::kType) return octet;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    octet.values[i] = fmaf(affine.scale, static_cast<int8_t>(levels >> 8 * i), affine.offset);
  }
  return octet;
}

/// Eight elements from a column that is a multiple of eight; zeros past the end of the row.
OUTBOARD_DEVICE Octet read_octet(const Tensor& tensor, const std::byte* row, int column) {
  Octet octet{};
  if (column >= tensor.columns()) return octet;
  if (is_quantised(tensor.type))
    return read_quantised_octet(tensor.type, row, column,
                                static_cast<int>(tensor.columns()) - column);
  const std::byte* first = row + column * tensor.strides[0];
  const bool whole = column + 8 <= tensor.columns() && reinterpret_cast<uintptr_t>(first) % 16 == 0;
  if (whole && tensor.type == Type::f32 && tensor.strides[0] == 4) {
    const float4 low = load<float4>(first);
    const float4 high = load<float4>(first + 16);
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  }
  if (whole && tensor.type != Type::f32 && tensor.strides[0] == 2) {
    const uint4 bits = load<uint4>(first);
    const uint32_t pairs[] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const auto half = static_cast<uint16_t>(pairs[i / 2] >> (i % 2 * 16));
      octet.values[i] = tensor.type == Type::f16 ? f16_to_float(half) : bf16_to_float(half);
    }
    return octet;
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    if (column + i < tensor.columns()) octet.values[i] = read(tensor, row, column + i);
  }
  return octet;
}

/// The row of `table` that `ids` names for row `at`, or null, and a fault, if it is out of range.
OUTBOARD_DEVICE std::byte* indexed_row(const Tensor& table, const Tensor& ids, RowIndex at,
                                       const Context& context) {
  const int64_t id =
      load_index(ids.type, repeated_row(ids, {at.i2, at.i3, 0}) + at.i1 * ids.strides[0]);
  if (id >= 0 && id < table.shape[1]) return table.row(id, at.i2, at.i3);
  *context.index_fault = 1;
  return nullptr;
}

}  // namespace outboard::gpu
