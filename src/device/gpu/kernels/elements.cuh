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

static __device__ __noinline__ Octet read_quantised_octet(Type type, const std::byte* row,
                                                          int column) {
  Octet octet{};
  visit_format(BlockFormats{}, type, [&]<typename Format>(Format) {
    const auto* block = reinterpret_cast<const uint8_t*>(row) +
                        int64_t{column / Format::kElements} * Format::kBytes;
    const int first = column & (Format::kElements - 8);
    const Affine affine = Format::affine(block + Format::kHeaderOffset, first / Format::kScaleSpan);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      octet.values[i] = decode_code<Format>(affine, read_code<Format>(block, first | i));
    }
  });
  return octet;
}

/// Eight elements from a column that is a multiple of eight; zeros past the end of the row.
OUTBOARD_DEVICE Octet read_octet(const Tensor& tensor, const std::byte* row, int column) {
  Octet octet{};
  if (column >= tensor.columns()) return octet;
  if (is_quantised(tensor.type)) return read_quantised_octet(tensor.type, row, column);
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
