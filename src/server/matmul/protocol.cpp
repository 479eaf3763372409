#include "server/matmul/protocol.h"

#include "base/checked.h"
#include "base/text.h"
#include "tensor/ggml_types.h"

namespace outboard::matmul {
namespace {

Type weight_type(uint32_t number) {
  const std::optional<Type> type = find_ggml_type(number);
  require(type && is_real(*type), "ggml type {} is not supported (is the dialect right?)", number);
  return *type;
}

Layout matrix(Type type, uint32_t columns, uint32_t rows) {
  return Layout::dense(type, {columns, rows, 1, 1});
}

}  // namespace

std::string_view name_of(Dialect dialect) { return dialect == Dialect::rocm ? "rocm" : "vulkan"; }

Dialect parse_dialect(std::string_view name) {
  require(name == "rocm" || name == "vulkan", "the dialect is rocm or vulkan, not '{}'", name);
  return name == "rocm" ? Dialect::rocm : Dialect::vulkan;
}

Request decode(const RequestHeader& header, Dialect dialect, uint64_t max_bytes) {
  require(header.magic == kMagic, "a request starts with {:#010x}, not {:#010x}", kMagic,
          header.magic);
  const bool vulkan = dialect == Dialect::vulkan;
  const TypeInfo& type = type_info(vulkan ? Type::f32 : weight_type(header.type));
  require(header.k % type.block_elements == 0, "K = {} is not a whole number of {} blocks of {}",
          header.k, type.name, type.block_elements);
  Request request{.key = header.key,
                  .uses_cache = !vulkan || header.type != 0,
                  .has_weights = header.a_only == 0,
                  .transposed = vulkan,
                  .a = matrix(Type::f32, header.k, header.m),
                  .weights = matrix(type.type, header.k, header.n),
                  .c = matrix(Type::f32, header.n, header.m)};
  request.body_bytes = checked_add<uint64_t>(
      request.a.span_bytes(), request.has_weights ? request.weights.span_bytes() : 0);
  if (request.body_bytes > max_bytes) {
    fail(ErrorCode::invalid_argument, "a request of {} is over the limit of {}",
         format_bytes(request.body_bytes), format_bytes(max_bytes));
  }
  return request;
}

}  // namespace outboard::matmul
