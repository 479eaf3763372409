#include "server/matmul/protocol.h"

#include <array>
#include <utility>

#include "base/checked.h"
#include "base/text.h"

namespace outboard::matmul {
namespace {

// ggml's numbers, which GGUF files have fixed for good.
constexpr auto kWeightTypes = std::to_array<std::pair<uint32_t, Type>>({
    {0, Type::f32},      {1, Type::f16},     {2, Type::q4_0},     {3, Type::q4_1},
    {6, Type::q5_0},     {7, Type::q5_1},    {8, Type::q8_0},     {10, Type::q2_k},
    {11, Type::q3_k},    {12, Type::q4_k},   {13, Type::q5_k},    {14, Type::q6_k},
    {16, Type::iq2_xxs}, {17, Type::iq2_xs}, {18, Type::iq3_xxs}, {19, Type::iq1_s},
    {20, Type::iq4_nl},  {21, Type::iq3_s},  {22, Type::iq2_s},   {23, Type::iq4_xs},
    {29, Type::iq1_m},   {30, Type::bf16},   {34, Type::tq1_0},   {35, Type::tq2_0},
    {39, Type::mxfp4},   {40, Type::nvfp4},  {41, Type::q1_0},    {42, Type::q2_0},
    {43, Type::f8_e4m3},
});

Type weight_type(uint32_t number) {
  for (const auto& [known, type] : kWeightTypes) {
    if (known == number) return type;
  }
  fail(ErrorCode::invalid_argument, "ggml type {} is not supported (is the dialect right?)",
       number);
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
