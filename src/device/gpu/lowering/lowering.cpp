#include "device/gpu/lowering/lowering.h"

#include "base/error.h"
#include "device/gpu/kernels/attention.h"
#include "device/gpu/kernels/move.h"
#include "device/gpu/lowering/families.h"

namespace outboard::gpu {
namespace {

Scoring scoring_of(const Call& call, int mask_index) {
  return {call.parameters.as<SoftmaxParameters>(), call.inputs[mask_index],
          reinterpret_cast<const float*>(call.inputs[mask_index + 1].data)};
}

void lower_attention(const Call& call, Launches& launches) {
  const Attention attention{call.inputs[0], call.inputs[1], call.inputs[2], call.output,
                            scoring_of(call, 3)};
  if (suits_flash_attention(attention)) {
    add_flash_attention(launches, attention);
  } else {
    add_plain_attention(launches, attention);
  }
}

void lower_pad(const Call& call, Launches& launches) {
  const auto margins = call.parameters.as<PadParameters>().axes;
  Tensor inside = call.output;
  inside.shape = call.inputs[0].shape;
  for (int axis = 0; axis < kRank; ++axis)
    inside.data += margins.at(axis).before * inside.strides.at(axis);
  add_zeros(launches, call.output);
  add_copy(launches, call.inputs[0], inside);
}

void lower_lone(const BoundStep& step, Launches& launches) {
  const Call& call = step.branches[0][0];
  switch (call.op) {
    case Op::copy: add_copy(launches, call.inputs[0], call.output); break;
    case Op::get_rows: add_get_rows(launches, call.inputs[0], call.inputs[1], call.output); break;
    case Op::set_rows: add_set_rows(launches, call.inputs[0], call.inputs[1], call.output); break;
    case Op::pad: lower_pad(call, launches); break;
    case Op::rms_norm:
    case Op::layer_norm: lower_norm(step, launches); break;
    case Op::softmax:
      add_softmax(launches, {call.inputs[0], call.output, scoring_of(call, 1)});
      break;
    case Op::rope: lower_heads(step, launches); break;
    case Op::matmul: lower_lone_product(step, launches); break;
    case Op::attention: lower_attention(call, launches); break;
    default:
      require(op_info(call.op).elementwise(), "no GPU kernel for {}", op_info(call.op).name);
      lower_elementwise(step, launches);
  }
}

void lower_fused(const BoundStep& step, Launches& launches) {
  switch (static_cast<Family>(step.pattern)) {
    case Family::matvec: lower_matvec(step, launches); break;
    case Family::matmul: lower_matmul(step, launches); break;
    case Family::norm: lower_norm(step, launches); break;
    case Family::heads: lower_heads(step, launches); break;
    case Family::elementwise: lower_elementwise(step, launches); break;
  }
}

}  // namespace

std::span<const Pattern> fusion_patterns() {
  static const std::array patterns = {matvec_pattern(), matmul_pattern(), norm_pattern(),
                                      heads_pattern(), elementwise_pattern()};
  return patterns;
}

void lower(const BoundStep& step, Launches& launches) {
  if (launches.capabilities().blas && suits_blas(step)) {
    lower_blas_product(step, launches);
  } else if (step.pattern == kUnfused) {
    lower_lone(step, launches);
  } else {
    lower_fused(step, launches);
  }
  launches.end_step();
}

}  // namespace outboard::gpu
