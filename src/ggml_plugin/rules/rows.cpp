// Norms, reductions, sorts and RoPE.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ggml_plugin/rules/expansion.h"

namespace outboard::plugin {
namespace {

// The last group may be smaller than the others.
void normalise_groups(Expansion& node) {
  require_understood(node.whole(0) > 0);
  const View x = node.dense(node.source(0));
  const int64_t plane = x.shape[0] * x.shape[1];
  const int64_t group = plane * divide_up(x.shape[2], node.whole(0));
  const int64_t all = plane * x.shape[2];
  const auto normalise = [&](int64_t first, int64_t columns, int64_t rows) {
    const auto groups = [&](const View& view) {
      const View part = view.reshaped({all, 1, x.shape[3], 1}).sliced(0, first, columns * rows);
      return part.as(
          {part.type,
           {columns, rows, x.shape[3], 1},
           {part.strides[0], columns * part.strides[0], part.strides[2], part.strides[3]}});
    };
    node.write(groups(node.result()), Op::layer_norm, {groups(x)},
               Parameters::of(NormParameters{node.real(1)}));
  };
  normalise(0, group, all / group);
  normalise(all - all % group, all % group, 1);
}

template <Reduction reduction>
void reduce_rows(Expansion& node) {
  node.finish(Op::reduce, {node.source(0)}, Parameters::of(ReduceParameters{reduction}));
}

void sum_all(Expansion& node) {
  const Parameters sum = Parameters::of(ReduceParameters{Reduction::sum});
  View x = node.source(0);
  // Before 1.0.0 ggml's CPU ignores such gaps, so the hosts disagree on what the node means.
  require(x.has_dense_rows(), "its rows have gaps");
  if (!x.is_dense()) x = node.compute(Op::reduce, {x}, sum);
  node.finish(Op::reduce, {x.reshaped({x.elements(), 1, 1, 1})}, sum);
}

void sort_into(Expansion& node, const View& columns, Order order) {
  const SortParameters sort{order, static_cast<int32_t>(columns.columns())};
  node.write(columns, Op::argsort, {node.source(0)}, Parameters::of(sort));
}

void sort_all(Expansion& node) {
  require_understood(node.whole(0) == 0 || node.whole(0) == 1);
  sort_into(node, node.result(), node.whole(0) == 0 ? Order::ascending : Order::descending);
}

void find_top(Expansion& node) { sort_into(node, node.result(), Order::descending); }
void find_largest(Expansion& node) {
  sort_into(node, node.result().transposed(), Order::descending);
}

// YaRN keeps the pairs that turn more than `fast` times within the original context as they are,
// interpolates those that turn less than `slow` times, and blends between.
void read_yarn(const Expansion& node, RopeParameters& rope) {
  const auto pair_that_turns = [&](float turns) {
    const auto context = static_cast<float>(node.whole(4));
    return static_cast<float>(rope.rotated) *
           std::log(context / (turns * 2 * std::numbers::pi_v<float>)) / (2 * std::log(rope.base));
  };
  const float fast = pair_that_turns(node.real(9));
  const float slow = pair_that_turns(node.real(10));
  const bool whole_pairs = node.whole(3) == 0;
  rope.ramp_begin = std::max(0.0F, whole_pairs ? std::floor(fast) : fast);
  rope.ramp_end =
      std::min(static_cast<float>(rope.rotated - 1), whole_pairs ? std::ceil(slow) : slow);
  rope.magnitude *= 1 + 0.1F * std::log(1 / rope.frequency_scale);
}

void read_mode(const Expansion& node, RopeParameters& rope) {
  constexpr int32_t kNormal = 0;
  constexpr int32_t kNeox = 2;
  constexpr int32_t kMultiple = 8;
  constexpr int32_t kVision = 24;
  constexpr int32_t kInterleaved = 40;
  const int32_t mode = node.whole(2);
  rope.pairs = mode == kNormal ? RopePairs::adjacent : RopePairs::halves;
  if (mode == kNormal || mode == kNeox) return;
  require_understood(mode == kMultiple || mode == kVision || mode == kInterleaved);
  for (int axis = 0; axis < 4; ++axis) rope.sections[axis] = node.whole(11 + axis);
  rope.axes = mode == kInterleaved ? RopeAxes::interleaved : RopeAxes::runs;
  if (mode != kVision) return;
  // Here ggml counts pairs and not elements, in the frequencies' exponent too.
  rope.axes = RopeAxes::restarting;
  rope.rotated *= 2;
  rope.base *= rope.base;
}

template <RopeSense sense>
void rotate(Expansion& node) {
  const View x = node.source(0);
  // llama.cpp asks about a node that turns nothing, to choose the device for its divisors.
  const int64_t kept = node.whole(1) == 0 ? x.columns() : node.whole(15);
  node.write(node.result().sliced(0, 0, kept), Op::copy, {x.sliced(0, 0, kept)});
  if (kept == x.columns()) return;
  RopeParameters rope{.rotated = node.whole(1),
                      .base = node.real(5),
                      .frequency_scale = node.real(6),
                      .magnitude = node.real(8),
                      .extrapolation = node.real(7),
                      .sense = sense};
  if (rope.extrapolation != 0) read_yarn(node, rope);
  read_mode(node, rope);
  View positions = node.source(1);
  if (rope.axes != RopeAxes::one) positions = positions.reshaped({x.shape[2], 4, 1, 1});
  const auto rest = [&](const View& view) { return view.sliced(0, kept, x.columns() - kept); };
  node.write(rest(node.result()), Op::rope, {rest(x), positions, node.optional_source(2)},
             Parameters::of(rope));
}

}  // namespace

std::span<const Rule> row_rules() {
  static constexpr auto kRules = std::to_array<Rule>({
      {"RMS_NORM", same_as<Op::rms_norm, 1>, 1, 1},
      {"NORM", same_as<Op::layer_norm, 1>, 1, 1},
      {"L2_NORM", same_as<Op::l2_norm, 1>, 1, 1},
      {"GROUP_NORM", normalise_groups, 1, 2},
      {"SOFT_MAX", same_as<Op::softmax, 2>, 3, 2},
      {"SUM_ROWS", reduce_rows<Reduction::sum>, 1},
      {"MEAN", reduce_rows<Reduction::mean>, 1},
      {"SUM", sum_all, 1},
      {"CUMSUM", same_as<Op::running_sum>, 1},
      {"ARGSORT", sort_all, 1, 1},
      {"TOP_K", find_top, 1},
      {"ARGMAX", find_largest, 1},
      {"ROPE", rotate<RopeSense::forward>, 3, 16},
      {"ROPE_BACK", rotate<RopeSense::backward>, 3, 16},
  });
  return kRules;
}

}  // namespace outboard::plugin
