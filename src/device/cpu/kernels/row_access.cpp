#include "device/cpu/kernels/row_access.h"

#include <cstring>

#include "tensor/convert.h"

namespace outboard::cpu {
namespace {

// Calls `visit` with the type as a constant, so that a loop in it need not ask again.
template <typename Visitor>
void visit_integer_type(Type type, const Visitor& visit) {
  switch (type) {
    case Type::u8: return visit(std::integral_constant<Type, Type::u8>());
    case Type::i8: return visit(std::integral_constant<Type, Type::i8>());
    default: return visit(type);
  }
}

}  // namespace

RowAccess::RowAccess(const Machine& machine, const Layout& layout)
    : simd_(&machine.simd->rows),
      type_(layout.type),
      block_elements_(type_info(layout.type).block_elements),
      dense_(layout.has_dense_rows()),
      stride_(layout.strides[0]),
      row_stride_(layout.strides[1]) {}

void RowAccess::decode(std::byte* row, Piece piece, float* to, int64_t rows,
                       int64_t to_stride) const {
  const std::byte* from = address(row, piece.first);
  if (!is_real(type_)) {
    visit_integer_type(type_, [&](auto type) {
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = 0; j < piece.count; ++j)
          to[i * to_stride + j] = load_number(type, from + i * row_stride_ + j * stride_);
      }
    });
    return;
  }
  if (dense_) {
    simd_->decode({type_, from, row_stride_, rows}, piece.count, to, to_stride);
    return;
  }
  for (int64_t i = 0; i < rows; ++i) {
    decode_row(type_, from + i * row_stride_, stride_, std::span(to + i * to_stride, piece.count));
  }
}

const float* RowAccess::read(std::byte* row, Piece piece, float* buffer) const {
  if (!is_float_array()) decode(row, piece, buffer);
  return place(row, piece, buffer);
}

void RowAccess::write(const float* values, std::byte* row, Piece piece) const {
  std::byte* to = address(row, piece.first);
  if (is_float_array()) {
    if (static_cast<const void*>(values) != to)
      std::memcpy(to, values, piece.count * sizeof(float));
  } else if (type_ == Type::f16 && dense_) {
    simd_->encode_f16(values, piece.count, to);
  } else if (type_ == Type::bf16 && dense_) {
    simd_->encode_bf16(values, piece.count, to);
  } else if (!is_real(type_)) {
    visit_integer_type(type_, [&](auto type) {
      for (int64_t i = 0; i < piece.count; ++i) store_number(type, to + i * stride_, values[i]);
    });
  } else {
    encode_row(type_, std::span(values, piece.count), to, stride_);
  }
}

}  // namespace outboard::cpu
