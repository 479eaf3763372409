// RWKV, Mamba and the delta rule. ggml too gives their outputs and states as one tensor.
#include <algorithm>
#include <cmath>

#include "ggml_plugin/rules/expansion.h"

namespace outboard::plugin {
namespace {

// Inputs 1 and 3 are q and v.
void finish_recurrence(Expansion& node, Op op, Expansion::Inputs inputs,
                       const RecurrenceParameters& parameters = {}) {
  const View result = node.result();
  const Shape& v = inputs.begin()[3].shape;
  require(v[0] * v[1] > 0, "there are no values");
  const View rows = result.reshaped({v[0] * v[1], result.elements() / (v[0] * v[1]), 1, 1});
  node.write(rows, op, inputs, Parameters::of(parameters));
}

// RWKV's tensors run through the tokens of all sequences at once, and only its state counts them.
class Sequences {
 public:
  Sequences(const Expansion& node, int state_index)
      : node_(node), state_(node.source(state_index)) {
    require(!state_.empty(), "there are no states");
  }

  View state() const {
    const Shape shape = node_.source(0).shape;
    return state_.reshaped({shape[0], shape[0], shape[1], state_.shape[1]});
  }
  View operator[](int index) const {
    const View all = node_.source(index);
    return all.reshaped(
        {all.shape[0], all.shape[1], all.shape[2] / state_.shape[1], state_.shape[1]});
  }

 private:
  const Expansion& node_;
  View state_;
};

// k, v, r, bonus, w, state
void rwkv6(Expansion& node) {
  const Sequences in(node, 5);
  const View bonus = node.source(3).reshaped({in[0].shape[0], in[0].shape[1], 1, 1});
  finish_recurrence(node, Op::linear_attention, {in.state(), in[2], in[0], in[1], in[4], bonus});
}

// k, v, q, w, state
void gated_linear_attention(Expansion& node) {
  const Sequences in(node, 4);
  finish_recurrence(node, Op::linear_attention, {in.state(), in[2], in[0], in[1], in[3]},
                    {node.real(0)});
}

// r, w, k, v, a, b, state
void rwkv7(Expansion& node) {
  const Sequences in(node, 6);
  finish_recurrence(node, Op::wkv7, {in.state(), in[0], in[2], in[3], in[1], in[4], in[5]});
}

// states, x, dt, A, B, C, ids. Older hosts leave the number of snapshots at 0.
void scan_selectively(Expansion& node) {
  finish_recurrence(node, Op::selective_scan,
                    {node.source(0), node.source(5), node.source(4), node.source(1), node.source(3),
                     node.source(2).permuted({3, 0, 1, 2}), node.source(6)},
                    {1, std::max(node.whole(0), 1)});
}

// q, k, v, g, beta, state. Until June 2026 word 0 was unused: the state had room for the snapshots
// after that of each sequence, and the result listed them oldest first.
void gated_delta_net(Expansion& node) {
  const View v = node.source(2);
  const auto [size, heads, tokens, sequences] = v.shape;
  require(!v.empty(), "there are no values");
  const Layout one_state = Layout::dense(Type::f32, {size, size, heads, sequences});
  View state = node.source(5);
  int64_t snapshots = node.whole(0);
  if (snapshots == 0) {
    snapshots = state.elements() / one_state.elements();
    state = state.reshaped({size, size, heads * snapshots, sequences}).sliced(2, 0, heads);
  }
  const Expansion::Inputs inputs = {state, node.source(0), node.source(1),
                                    v,     node.source(3), node.source(4)};
  const RecurrenceParameters parameters{1 / std::sqrt(static_cast<float>(size)),
                                        static_cast<int32_t>(snapshots)};
  if (node.whole(0) != 0 || snapshots == 1) {
    finish_recurrence(node, Op::delta_rule, inputs, parameters);
    return;
  }
  const View newest_first = node.compute(Op::delta_rule, inputs, Parameters::of(parameters));
  const View result = node.result();
  const int64_t outputs = tokens * sequences;
  const int64_t rows = size * sequences;
  node.write(result.sliced(1, 0, outputs), Op::copy, {newest_first.sliced(1, 0, outputs)});
  for (int64_t age = 0; age < std::min(snapshots, tokens); ++age) {
    node.write(result.sliced(1, outputs + (snapshots - 1 - age) * rows, rows), Op::copy,
               {newest_first.sliced(1, outputs + age * rows, rows)});
  }
}

}  // namespace

std::span<const Rule> recurrence_rules() {
  static constexpr auto kRules = std::to_array<Rule>({
      {"RWKV_WKV6", rwkv6, 6},
      {"GATED_LINEAR_ATTN", gated_linear_attention, 5, 1},
      {"RWKV_WKV7", rwkv7, 7},
      {"SSM_SCAN", scan_selectively, 7, 1},
      {"GATED_DELTA_NET", gated_delta_net, 6, 1},
  });
  return kRules;
}

}  // namespace outboard::plugin
