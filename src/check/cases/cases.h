// The one table of cases that every device is checked with.
#pragma once

#include <fmt/core.h>

#include <functional>
#include <string>
#include <vector>

#include "check/scene.h"

namespace outboard::check {

struct Case {
  std::string group;  ///< Starts with the name of an operation, or with "fused".
  std::string name;
  std::function<void(Scene&)> build;

  /// Seeded by the names, so that new cases leave the others as they are.
  Trial trial() const;
};

using Cases = std::vector<Case>;

Cases all_cases();

void add_move_cases(Cases& cases);
void add_elementwise_cases(Cases& cases);
void add_rowwise_cases(Cases& cases);
void add_matmul_cases(Cases& cases);
void add_attention_cases(Cases& cases);
void add_expert_cases(Cases& cases);
void add_layer_cases(Cases& cases);
void add_time_mix_cases(Cases& cases);
void add_grid_cases(Cases& cases);
void add_map_cases(Cases& cases);
void add_scan_cases(Cases& cases);
void add_recurrence_cases(Cases& cases);
void add_array_cases(Cases& cases);

inline constexpr std::array kFloatTypes = {Type::f32, Type::f16, Type::bf16};
std::vector<Type> real_types();
std::vector<Type> encodable_types();

/// The shortest row of this type that has at least `columns` elements.
inline int64_t whole_blocks(Type type, int64_t columns) {
  return round_up<int64_t>(columns, type_info(type).block_elements);
}

inline Parameters with(Function function) { return Parameters::of(FunctionParameters{function}); }
inline Parameters with_epsilon(float epsilon = 1e-5F) {
  return Parameters::of(NormParameters{epsilon});
}

enum class Mask : uint8_t {
  none,
  causal,     ///< The tokens are the last cells.
  sparse,     ///< Scattered cells and long runs are masked, and the rest biased.
  dead_rows,  ///< Sparse, and every third token sees nothing.
  distance,   ///< Causal, and falling with the distance: ALiBi's.
  window,     ///< Causal, and only the last 100 cells.
};

std::string_view name_of(Mask mask);
/// `shape` is cells, tokens, heads, streams. Two dirty rows follow the tokens of each matrix.
ValueId make_mask(Scene& scene, Mask mask, Type type, const Shape& shape, Form form = Form::dense);

struct RopeVariant {
  std::string_view name;
  RopeParameters parameters;
  bool divisors = false;
};

std::vector<RopeVariant> rope_variants(int32_t head_size);
ValueId make_positions(Scene& scene, int64_t tokens, int64_t end);

}  // namespace outboard::check
