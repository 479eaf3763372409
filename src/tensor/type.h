#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/portable.h"

namespace outboard {

/// Element types. The numbers cross the wire, so they never change meaning.
enum class Type : uint8_t {
  f32 = 0,
  f16 = 1,
  bf16 = 2,
  i8 = 3,
  i16 = 4,
  i32 = 5,
  i64 = 6,
  u8 = 7,
  u16 = 8,
  // From here on, blocks of quantised values: see blocks/.
  q4_0 = 16,
  q4_1 = 17,
  q5_0 = 18,
  q5_1 = 19,
  q8_0 = 20,
  q4_k = 21,
  q5_k = 22,
  q6_k = 23,
  iq4_nl = 24,
  q2_k = 25,
  q3_k = 26,
  iq1_s = 27,
  iq1_m = 28,
  iq2_xxs = 29,
  iq2_xs = 30,
  iq2_s = 31,
  iq3_xxs = 32,
  iq3_s = 33,
  iq4_xs = 34,
  mxfp4 = 35,
  nvfp4 = 36,
  q1_0 = 37,
  q2_0 = 38,
  tq1_0 = 39,
  tq2_0 = 40,
  f8_e4m3 = 41,  ///< Blocks of one value.
};

struct TypeInfo {
  Type type;
  std::string_view name;
  int block_elements;  ///< 1 unless quantised.
  int block_bytes;
  int alignment;   ///< Of every offset and stride.
  bool encodable;  ///< Floats can be converted to this type.
};

std::span<const TypeInfo> all_types();
bool is_known(Type type);
/// Throws for a number that names no type.
const TypeInfo& type_info(Type type);
/// Ignores case, so ggml's "q4_K" is found too.
std::optional<Type> find_type(std::string_view name);

OUTBOARD_PORTABLE constexpr bool is_float(Type type) { return type <= Type::bf16; }
OUTBOARD_PORTABLE constexpr bool is_quantised(Type type) { return type >= Type::q4_0; }
/// Whether the elements stand for real numbers.
OUTBOARD_PORTABLE constexpr bool is_real(Type type) { return is_float(type) || is_quantised(type); }
/// The floats, and the integers of up to 32 bits: the types of load_number and store_number.
OUTBOARD_PORTABLE constexpr bool is_scalar_number(Type type) {
  return !is_quantised(type) && type != Type::i64;
}

}  // namespace outboard
