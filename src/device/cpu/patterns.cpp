#include "device/cpu/patterns.h"

#include <algorithm>

namespace outboard::cpu {
namespace {

constexpr size_t kMostProducts = 4;
constexpr int kMostLinks = 16;

bool is_product_of_shared_input(const Candidate& candidate) {
  if (candidate.node.op != Op::matmul) return false;
  const Value& weights = candidate.input(0);
  if (weights.storage != Storage::packed_weight) return false;
  if (candidate.step.branches.size() == 1) return true;
  const Node& first = candidate.node_of(candidate.step.branches[0][0]);
  const Shape& shape = candidate.graph.input(first, 0).layout.shape;
  return candidate.input(1) == candidate.graph.input(first, 1) &&
         weights.layout.shape[2] == shape[2] && weights.layout.shape[3] == shape[3];
}

bool is_gate_of_both(const Candidate& candidate) {
  return candidate.node.op == Op::gated &&
         std::ranges::all_of(candidate.step.branches, [&](const auto& branch) {
           const Value& product = candidate.graph.output(candidate.node_of(branch[0]));
           return product.layout.shape == candidate.output().layout.shape;
         });
}

bool is_elementwise_link(const Candidate& candidate) {
  if (!op_info(candidate.node.op).elementwise()) return false;
  if (candidate.chain().empty()) return true;
  const Value& before = candidate.graph.output(candidate.node_of(candidate.chain().back()));
  return candidate.input(candidate.chained_input).layout.shape == before.layout.shape &&
         candidate.output().layout.shape == before.layout.shape;
}

}  // namespace

std::span<const Pattern> fusion_patterns() {
  static const std::array patterns = {
      Pattern{.id = 0,
              .branch = {{is_product_of_shared_input, true}},
              .max_branches = kMostProducts,
              .join = is_gate_of_both},
      Pattern{.id = 1, .branch = {{is_elementwise_link, true, kMostLinks}}}};
  return patterns;
}

}  // namespace outboard::cpu
