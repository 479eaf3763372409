#include "device/gpu/kernels/elementwise.h"

#include "device/gpu/lowering/families.h"

namespace outboard::gpu {
namespace {

bool is_link(const Candidate& candidate) {
  return op_info(candidate.node.op).elementwise() &&
         (candidate.chain().empty() || keeps_shape(candidate));
}

ElementwiseChain::Instruction instruction_of(const Call& call) {
  return {call.op, call.chained_input == 1, call.parameters.as<FunctionParameters>().function,
          call.parameters.as<std::array<float, 3>>(), call.other_input()};
}

}  // namespace

Pattern elementwise_pattern() {
  return {.id = static_cast<int>(Family::elementwise),
          .branch = {{is_link, true, ElementwiseChain::kMaxLength}}};
}

void lower_elementwise(const BoundStep& step, Launches& launches) {
  const std::vector<Call>& calls = step.branches[0];
  ElementwiseChain chain{calls[0].inputs[0], calls.back().output};
  for (const Call& call : calls) chain.instructions.at(chain.length++) = instruction_of(call);
  add_elementwise(launches, chain);
}

}  // namespace outboard::gpu
