// Products, attention, and what DeepSeek builds from them.
#include <algorithm>

#include "ggml_plugin/rules/expansion.h"

namespace outboard::plugin {
namespace {

// Word 0 is the least precision of the sums, and ours are f32. Word 3 is that of the activations,
// which devices may round to 8 bits.
template <Op op>
void multiply_matrices(Expansion& node) {
  constexpr int32_t kHadamardHint = 1;  // The matrix is there all the same.
  constexpr int32_t kEightBits = 30;    // Larger numbers allow less precision.
  require_understood((node.whole(1) == 0 || node.whole(1) == kHadamardHint) && node.whole(2) == 0);
  require(node.whole(3) == 0 || node.whole(3) >= kEightBits,
          "it forbids rounding its activations to 8 bits");
  same_as<op>(node);
}

void multiply_columns(Expansion& node) {
  require(is_float(node.source(0).type), "its first input is quantised");
  node.finish(Op::matmul, {node.source(0).transposed(), node.source(1).transposed()});
}

constexpr ReduceParameters kSum{Reduction::sum};

// For each token and cell, the mask plus the weighted sum over heads of relu(q k).
void index_cells(Expansion& node) {
  const View q = node.source(0);                               // [d, heads, tokens, streams]
  const View keys = node.source(1).permuted({0, 2, 1, 3});     // [d, cells, 1, streams]
  const View weights = node.source(2).permuted({2, 0, 1, 3});  // [1, heads, tokens, streams]
  const View mask = node.source(3).permuted({2, 0, 1, 3});
  const View result = node.result().permuted({2, 0, 1, 3});  // [1, cells, tokens, streams]
  const int64_t step = part_length(q.shape[2], keys.shape[1] * q.shape[1] * q.shape[3]);
  for (int64_t first = 0; first < q.shape[2]; first += step) {
    const auto part = [&](const View& view) {
      return view.sliced(2, first, std::min(step, q.shape[2] - first));
    };
    const View scores = node.compute(Op::matmul, {keys, part(q)});
    const View weighted =
        node.compute(Op::multiply, {node.apply(Function::relu, scores), part(weights)});
    const View sums = node.compute(Op::reduce, {weighted.transposed()}, Parameters::of(kSum));
    node.write(part(result), Op::add, {sums, part(mask)});
  }
}

// Hyper-connections keep several residual streams [width, streams, tokens]. This mixes them into
// one. ggml before 1.0 has neither the factor in word 0 nor the gate for each element.
void merge_streams(Expansion& node) {
  const bool gated = node.whole(1) != 0;
  const View weights =
      gated ? node.apply(Function::sigmoid, node.source(1)) : node.source(1).permuted({2, 0, 1, 3});
  View terms = node.compute(Op::multiply, {node.source(0), weights});
  if (gated || (node.whole(0) != 0 && node.real(0) != 1)) terms = node.scale(terms, node.real(0));
  node.write(node.result().permuted({2, 0, 1, 3}), Op::reduce, {terms.transposed()},
             Parameters::of(kSum));
}

// Adds a layer's result to each stream, and mixes the streams with each other.
void spread_to_streams(Expansion& node) {
  View streams = node.source(1);
  if (const View mixing = node.optional_source(3))
    streams = node.compute(Op::matmul, {streams.transposed(), mixing.transposed()});
  const View shares = node.compute(
      Op::matmul, {node.source(0).permuted({2, 0, 1, 3}), node.source(2).permuted({2, 0, 1, 3})});
  node.finish(Op::add, {streams, shares});
}

// The matrix that mixes them: a softmax, made doubly stochastic by Sinkhorn's iteration.
void balance_streams(Expansion& node) {
  constexpr int32_t kMostRounds = 100;
  const float epsilon = node.real(0);
  const int32_t rounds = node.whole(1);
  require_understood(rounds > 0 && rounds <= kMostRounds);
  const View result = node.result();
  const int64_t streams = result.columns();
  const auto matrix_part = [&](const View& view) {
    return view.sliced(0, 2 * streams, streams * streams);
  };
  const View scaled =
      node.compute(Op::multiply, {matrix_part(node.source(0)), node.source(1).sliced(0, 2, 1)});
  const View scores =
      node.compute(Op::add, {scaled, matrix_part(node.source(2))}).reshaped(result.shape);
  View matrix = node.scale(node.compute(Op::softmax, {scores}, Parameters::of(SoftmaxParameters{})),
                           1, epsilon);
  // Columns first and last, and rows between.
  for (int pass = 2 * rounds - 1; pass > 0; --pass) {
    const View turned = matrix.transposed();
    const View sums =
        node.scale(node.compute(Op::reduce, {turned}, Parameters::of(kSum)), 1, epsilon);
    matrix = pass == 1 ? result.transposed() : node.temporary(Type::f32, result.shape);
    node.write(matrix, Op::divide, {turned, sums});
  }
}

}  // namespace

std::span<const Rule> product_rules() {
  static constexpr auto kRules = std::to_array<Rule>({
      {"MUL_MAT", multiply_matrices<Op::matmul>, 2, 4},
      {"MUL_MAT_ID", multiply_matrices<Op::matmul_experts>, 3, 4},
      {"OUT_PROD", multiply_columns, 2},
      {"SOLVE_TRI", same_as<Op::solve_triangular>, 2},
      // Word 3 is the precision of the sums, and word 4 a promise about the mask that we do not
      // need.
      {"FLASH_ATTN_EXT", same_as<Op::attention, 3>, 5, 5},
      {"LIGHTNING_INDEXER", index_cells, 4},
      {"DSV4_HC_PRE", merge_streams, 2, 2},
      {"DSV4_HC_POST", spread_to_streams, 4},
      {"DSV4_HC_COMB", balance_streams, 3, 2},
  });
  return kRules;
}

}  // namespace outboard::plugin
