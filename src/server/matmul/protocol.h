// The format that "ggml-gpu-offload" clients speak; see docs/matmul-protocol.md.
#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

#include "tensor/layout.h"

namespace outboard::matmul {

static_assert(std::endian::native == std::endian::little, "headers are sent as they lie in memory");

inline constexpr uint32_t kMagic = 0x564B4D54;

/// A header does not show its dialect, so each port speaks one.
enum class Dialect : uint8_t { rocm, vulkan };

std::string_view name_of(Dialect dialect);
/// Throws invalid_argument.
Dialect parse_dialect(std::string_view name);
constexpr uint16_t default_port(Dialect dialect) { return dialect == Dialect::rocm ? 8098 : 8097; }

enum class Status : uint32_t { done = 0, refused = 1, no_weights = 2, out_of_memory = 3 };

struct RequestHeader {
  uint32_t magic;
  uint32_t m;
  uint32_t n;
  uint32_t k;
  uint32_t type;
  uint32_t a_only;
  uint64_t key;
};
static_assert(sizeof(RequestHeader) == 32);

struct ReplyHeader {
  uint32_t magic;
  Status status;
  uint32_t m;
  uint32_t n;
};
static_assert(sizeof(ReplyHeader) == 16);

/// A header in terms that no longer depend on the dialect: C = A times the weights' transpose.
struct Request {
  uint64_t key = 0;
  bool uses_cache = true;
  bool has_weights = false;
  bool transposed = false;  ///< B arrives as K rows of N.
  Layout a;                 ///< f32 [K, M]
  Layout weights;           ///< [K, N]
  Layout c;                 ///< f32 [N, M]
  uint64_t body_bytes = 0;
};

/// Throws invalid_argument if the body's length cannot be known or is over `max_bytes`, after which
/// the stream has lost its place.
Request decode(const RequestHeader& header, Dialect dialect, uint64_t max_bytes);

}  // namespace outboard::matmul
