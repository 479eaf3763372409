#include "tensor/convert.h"

#include "base/error.h"
#include "tensor/blocks/formats.h"
#include "tensor/tensor.h"

namespace outboard {
namespace {

template <typename Format>
void decode_block(const uint8_t* block, float* values) {
  for (int first = 0; first < Format::kElements; first += Format::kScaleSpan) {
    const Affine affine = read_affine<Format>(block, first / Format::kScaleSpan);
    if constexpr (HasGrid<Format>) {
      for (int octet = first / 8; octet < (first + Format::kScaleSpan) / 8; ++octet) {
        const uint32_t codes = read_grid_codes<Format>(block, octet / 4, octet % 4);
        for (int i = 0; i < 8; ++i) {
          values[8 * octet + i] = decode_code<Format>(affine, code_among_eight(codes, i));
        }
      }
    } else {
      for (int i = first; i < first + Format::kScaleSpan; ++i) {
        values[i] = decode_code<Format>(affine, read_code<Format>(block, i));
      }
    }
  }
}

}  // namespace

void decode_row(Type type, const std::byte* row, int64_t stride, std::span<float> values) {
  require(is_real(type), "{} cannot be read as floats", type_info(type).name);
  const auto count = std::ssize(values);
  const bool quantised = visit_format(BlockFormats{}, type, [&]<typename Format>(Format) {
    for (int64_t block = 0; block < count / Format::kElements; ++block) {
      decode_block<Format>(reinterpret_cast<const uint8_t*>(row + block * stride),
                           &values[block * Format::kElements]);
    }
  });
  if (quantised) return;
  for (int64_t i = 0; i < count; ++i) values[i] = load_float(type, row + i * stride);
}

void encode_row(Type type, std::span<const float> values, std::byte* row, int64_t stride) {
  require(type_info(type).encodable, "floats cannot be stored as {}", type_info(type).name);
  const auto count = std::ssize(values);
  const bool quantised = visit_format(BlockFormats{}, type, [&]<typename Format>(Format) {
    if constexpr (Encodable<Format>) {
      for (int64_t block = 0; block < count / Format::kElements; ++block) {
        Format::encode(&values[block * Format::kElements],
                       reinterpret_cast<uint8_t*>(row + block * stride));
      }
    }
  });
  if (quantised) return;
  for (int64_t i = 0; i < count; ++i) store_float(type, row + i * stride, values[i]);
}

void decode_row(Type type, const std::byte* row, std::span<float> values) {
  decode_row(type, row, type_info(type).block_bytes, values);
}

void encode_row(Type type, std::span<const float> values, std::byte* row) {
  encode_row(type, values, row, type_info(type).block_bytes);
}

}  // namespace outboard
