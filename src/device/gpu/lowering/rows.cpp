// Chains of operations on rows: norms with their weights, and heads on their way to attention.
#include "device/gpu/kernels/rowwise.h"
#include "device/gpu/lowering/families.h"

namespace outboard::gpu {
namespace {

// The row length that a chain began with.
int64_t chain_columns(const Candidate& candidate) {
  const Node& first =
      candidate.chain().empty() ? candidate.node : candidate.node_of(candidate.chain()[0]);
  return candidate.graph.input(first, 0).layout.columns();
}

bool is_head_norm(const Candidate& candidate) {
  return candidate.node.op == Op::rms_norm &&
         chain_columns(candidate) <= HeadChain::kMaxNormColumns &&
         !overlaps(candidate.input(0), candidate.output());
}

bool is_head_weight(const Candidate& candidate) {
  return continues_rows_with(candidate, Op::multiply) && operand_of(candidate).layout.rows() == 1;
}

bool is_head_rotation(const Candidate& candidate) {
  return candidate.node.op == Op::rope &&
         (candidate.chain().empty() || (candidate.chained_input == 0 && keeps_shape(candidate)));
}

bool is_head_scale(const Candidate& candidate) {
  return candidate.node.op == Op::scale && !candidate.chain().empty() && keeps_shape(candidate) &&
         candidate.node.parameters.as<ScaleParameters>().bias == 0;
}

// Single elements scattered into a transposed cache would leave a team's other lanes idle.
bool is_head_write(const Candidate& candidate) {
  return is_float_row_write(candidate) && chain_columns(candidate) >= 16 &&
         candidate.input(0).layout.columns() % chain_columns(candidate) == 0;
}

HeadChain head_chain_of(const std::vector<Call>& branch) {
  HeadChain chain{branch[0].inputs[0]};
  for (const Call& call : branch) {
    if (call.op == Op::rms_norm) {
      chain.normalised = true;
      chain.epsilon = call.parameters.as<NormParameters>().epsilon;
    }
    if (call.op == Op::multiply) chain.weight = call.other_input();
    if (call.op == Op::rope) chain.rotation = rotation_of(call);
    if (call.op == Op::scale) chain.scale = call.parameters.as<ScaleParameters>().factor;
  }
  chain.destination = destination_of(branch.back());
  return chain;
}

}  // namespace

Rotation rotation_of(const Call& rope) {
  return {rope.parameters.as<RopeParameters>(),
          reinterpret_cast<const int32_t*>(rope.inputs[1].data),
          reinterpret_cast<const float*>(rope.inputs[2].data), rope.inputs[0].shape};
}

Destination destination_of(const Call& call) {
  if (call.op == Op::set_rows) return {call.output, call.inputs[1], call.inputs[0].shape};
  return {call.output, {}, call.output.shape};
}

bool is_float_row_write(const Candidate& candidate) {
  return candidate.node.op == Op::set_rows && is_float(candidate.output().layout.type);
}

Pattern norm_pattern() {
  const Accepts norm = [](const Candidate& candidate) {
    return candidate.node.op == Op::rms_norm || candidate.node.op == Op::layer_norm;
  };
  const Accepts weight = [](const Candidate& candidate) {
    return continues_rows_with(candidate, Op::multiply);
  };
  const Accepts bias = [](const Candidate& candidate) {
    return continues_rows_with(candidate, Op::add);
  };
  return {.id = static_cast<int>(Family::norm), .branch = {{norm, true}, {weight}, {bias}}};
}

void lower_norm(const BoundStep& step, Launches& launches) {
  const std::vector<Call>& chain = step.branches[0];
  Norm norm{.input = chain[0].inputs[0],
            .output = chain.back().output,
            .centred = chain[0].op == Op::layer_norm,
            .epsilon = chain[0].parameters.as<NormParameters>().epsilon};
  for (const Call& call : chain) {
    if (call.op == Op::multiply) norm.weight = call.other_input();
    if (call.op == Op::add) norm.bias = call.other_input();
  }
  add_norm(launches, norm);
}

Pattern heads_pattern() {
  return {.id = static_cast<int>(Family::heads),
          .branch = {{is_head_norm},
                     {is_head_weight},
                     {is_head_rotation},
                     {is_head_scale},
                     {is_head_write}},
          .max_branches = HeadChains::kMaxCount};
}

void lower_heads(const BoundStep& step, Launches& launches) {
  HeadChains heads;
  for (const auto& branch : step.branches) heads.chains.at(heads.count++) = head_chain_of(branch);
  add_head_chains(launches, heads);
}

}  // namespace outboard::gpu
