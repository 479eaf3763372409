// Views, and operations that move elements or make them up.
#include <cmath>
#include <utility>

#include "ggml_plugin/rules/expansion.h"

namespace outboard::plugin {
namespace {

// The source after the inputs is where the result lies.
void copy_to(Expansion& node) { node.finish(Op::copy, {node.source(0)}); }
void set_rows(Expansion& node) { node.finish(Op::set_rows, {node.source(0), node.source(1)}); }

void concatenate(Expansion& node) {
  const int axis = node.whole(0);
  require_understood(axis >= 0 && axis < kRank);
  int64_t first = 0;
  for (const View& part : {node.source(0), node.source(1)}) {
    node.write(node.result().sliced(axis, first, part.shape[axis]), Op::copy, {part});
    first += part.shape[axis];
  }
}

// The part of the result that SET and ACC change. The rest becomes source 0, if it is not already.
View changed_part(Expansion& node) {
  const View result = node.result();
  const Layout part{result.type,
                    node.source(1).shape,
                    {result.strides[0], node.whole(0), node.whole(1), node.whole(2)}};
  const int64_t offset = node.whole(3);
  require(offset >= 0 && offset + part.span_bytes() <= result.span_bytes(),
          "it writes outside its result");
  if (node.whole(4) == 0) node.finish(Op::copy, {node.source(0)});
  return result.as(part, offset);
}

void set_part(Expansion& node) { node.write(changed_part(node), Op::copy, {node.source(1)}); }

void add_to_part(Expansion& node) {
  const View part = changed_part(node);
  node.write(part, Op::add, {part, node.source(1)});
}

void pad_all(Expansion& node) {
  require_understood(node.whole(8) == 0 || node.whole(8) == 1);
  PadParameters pad{.border = node.whole(8) == 0 ? Border::zeros : Border::wrap};
  for (int axis = 0; axis < kRank; ++axis)
    pad.axes[axis] = {node.whole(2 * axis), node.whole(2 * axis + 1)};
  node.finish(Op::pad, {node.source(0)}, Parameters::of(pad));
}

void pad_by_reflection(Expansion& node) {
  const PadParameters pad{{{{node.whole(0), node.whole(1)}}}, Border::reflect};
  node.finish(Op::pad, {node.source(0)}, Parameters::of(pad));
}

void repeat(Expansion& node) {
  const View x = node.source(0);
  PadParameters pad{.border = Border::wrap};
  for (int axis = 0; axis < kRank; ++axis)
    pad.axes[axis].after = static_cast<int32_t>(node.result().shape[axis] - x.shape[axis]);
  node.finish(Op::pad, {x}, Parameters::of(pad));
}

void roll(Expansion& node) {
  PadParameters pad{.border = Border::wrap};
  for (int axis = 0; axis < kRank; ++axis) pad.axes[axis] = {node.whole(axis), -node.whole(axis)};
  node.finish(Op::pad, {node.source(0)}, Parameters::of(pad));
}

void fill_with(Expansion& node) {
  node.finish(Op::fill, {}, Parameters::of(FillParameters{node.real(0)}));
}

void count_up(Expansion& node) {
  node.finish(Op::fill, {}, Parameters::of(FillParameters{node.real(0), node.real(2)}));
}

void keep_triangle(Expansion& node) {
  // The upper one with and without the diagonal, then the lower.
  constexpr std::array<BandParameters, 4> kTriangles = {
      {{.lowest = 0}, {.lowest = 1}, {.highest = 0}, {.highest = -1}}};
  require_understood(node.whole(0) >= 0 && std::cmp_less(node.whole(0), kTriangles.size()));
  node.finish(Op::band, {node.source(0)}, Parameters::of(kTriangles[node.whole(0)]));
}

template <bool kInfinite>
void mask_future(Expansion& node) {
  const BandParameters band{.highest = node.whole(0), .outside = kInfinite ? -INFINITY : 0};
  node.finish(Op::band, {node.source(0)}, Parameters::of(band));
}

void make_diagonal(Expansion& node) {
  View diagonal = node.result().sliced(1, 0, 1);
  diagonal.strides[0] += diagonal.strides[1];
  node.finish(Op::fill, {});
  node.write(diagonal, Op::copy, {node.source(0)});
}

}  // namespace

std::span<const Rule> move_rules() {
  static constexpr auto kRules = std::to_array<Rule>({
      {"NONE"},
      {"VIEW"},
      {"RESHAPE"},
      {"PERMUTE"},
      {"TRANSPOSE"},
      {"DUP", same_as<Op::copy>, 1},
      {"CONT", same_as<Op::copy>, 1},
      {"CPY", copy_to, 2},
      {"GET_ROWS", same_as<Op::get_rows>, 2},
      {"SET_ROWS", set_rows, 3},
      {"ADD_ID", same_as<Op::add_rows>, 3},
      {"CONCAT", concatenate, 2, 1},
      {"SET", set_part, 2, 5},
      {"ACC", add_to_part, 2, 5},
      {"PAD", pad_all, 1, 9},
      {"PAD_REFLECT_1D", pad_by_reflection, 1, 2},
      {"REPEAT", repeat, 1},
      {"ROLL", roll, 1, 4},
      {"FILL", fill_with, 1, 1},
      {"ARANGE", count_up, 0, 3},
      {"TRI", keep_triangle, 1, 1},
      {"DIAG_MASK_INF", mask_future<true>, 1, 1},
      {"DIAG_MASK_ZERO", mask_future<false>, 1, 1},
      {"DIAG", make_diagonal, 1},
  });
  return kRules;
}

}  // namespace outboard::plugin
