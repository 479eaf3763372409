#include "check/cases/cases.h"

#include <limits>

namespace outboard::check {

Trial Case::trial() const {
  uint64_t seed = 0;
  for (const char letter : group + name) seed = Random(seed + letter).bits();
  Scene scene(seed);
  build(scene);
  return scene.finish_trial();
}

Cases all_cases() {
  Cases cases;
  add_move_cases(cases);
  add_elementwise_cases(cases);
  add_rowwise_cases(cases);
  add_matmul_cases(cases);
  add_attention_cases(cases);
  add_expert_cases(cases);
  add_layer_cases(cases);
  add_time_mix_cases(cases);
  add_grid_cases(cases);
  add_map_cases(cases);
  add_scan_cases(cases);
  add_recurrence_cases(cases);
  add_array_cases(cases);
  return cases;
}

std::vector<Type> real_types() {
  std::vector<Type> types;
  for (const TypeInfo& info : all_types()) {
    if (is_real(info.type)) types.push_back(info.type);
  }
  return types;
}

std::vector<Type> encodable_types() {
  std::vector<Type> types = real_types();
  std::erase_if(types, [](Type type) { return !type_info(type).encodable; });
  return types;
}

std::string_view name_of(Mask mask) {
  constexpr std::array kNames = {"unmasked", "causal", "sparse", "dead_rows", "distance", "window"};
  return kNames.at(static_cast<size_t>(mask));
}

ValueId make_mask(Scene& scene, Mask mask, Type type, const Shape& shape, Form form) {
  if (mask == Mask::none) return kNoValue;
  constexpr double kMasked = -std::numeric_limits<double>::infinity();
  const int64_t cells = shape[0];
  const int64_t tokens = shape[1];
  const int64_t rows = tokens + 2;
  const auto contents = [&](int64_t cell, int64_t row) -> double {
    const int64_t token = row % rows;
    if (token >= tokens) return std::numeric_limits<double>::quiet_NaN();
    if (mask == Mask::causal || mask == Mask::distance || mask == Mask::window) {
      const int64_t own = std::max<int64_t>(cells - tokens + token - row / rows, 0);
      if (cell > own || (mask == Mask::window && cell <= own - 100)) return kMasked;
      return mask == Mask::distance ? static_cast<double>(cell - own) : 0;
    }
    if (mask == Mask::dead_rows && token % 3 == 0) return kMasked;
    const bool in_run = cells > 300 && (cell / 300 + token / 40) % 2 == 0;
    return in_run || scene.random().one_in(3) ? kMasked : scene.random().uniform(-1, 1);
  };
  return scene.input(type, {cells, rows, shape[2], shape[3]}, form, contents);
}

std::vector<RopeVariant> rope_variants(int32_t head_size) {
  const int32_t part = head_size / 4 * 2;
  const auto pairs = static_cast<float>(head_size) / 2;
  using enum RopePairs;
  return {
      {"adjacent", {head_size, adjacent}},
      {"halves", {head_size, halves, 1e6F}},
      {"partial adjacent", {part, adjacent}},
      {"partial halves", {part, halves}},
      {"divisors", {head_size, adjacent, 5e5F}, true},
      {"scaled", {head_size, adjacent, 1e4F, 0.5F, 1.25F}},
      {"yarn", {head_size, halves, 1e4F, 0.25F, 1.14F, 1, pairs / 8, pairs / 2}},
      {"partial yarn divisors", {part, adjacent, 1e4F, 0.25F, 0.9F, 0.6F, 2, 2}, true},
  };
}

ValueId make_positions(Scene& scene, int64_t tokens, int64_t end) {
  return scene.input(Type::i32, dims(tokens), Form::dense, [&](int64_t, int64_t) {
    return static_cast<double>(scene.random().below(end));
  });
}

}  // namespace outboard::check
