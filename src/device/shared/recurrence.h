#pragma once

#include <utility>

#include "plan/plan.h"

namespace outboard {

/// A call of any recurrence, with their differences in layout taken out.
struct Recurrence {
  Tensor before;  ///< [d, e, H, states], with any strides.
  Tensor after;   ///< [d, e, H, snapshots * B], likewise.
  Tensor y;
  Tensor q;
  Tensor k;
  Tensor v;
  /// Inputs 4 to 6. Those that are the same for all tokens have strides of 0 there.
  Tensor decay;
  Tensor extra;
  Tensor last;
  RecurrenceParameters parameters;
  int neighbours = 1;  ///< Heads side by side that share q and k.

  OUTBOARD_PORTABLE int key_head(int head) const {
    return head / neighbours % static_cast<int>(k.shape[1]);
  }

  /// Which of `before` a sequence starts from; negative if its id is out of range.
  OUTBOARD_PORTABLE int first_state(int sequence) const {
    if (last.type != Type::i32) return sequence;
    const auto id = load<int32_t>(last.data + sequence * sizeof(int32_t));
    return id < before.shape[3] ? id : -1;
  }
};

inline Recurrence recurrence_of(const Call& call) {
  const auto& [before, q, k, v, decay, extra, last] = call.inputs;
  const auto parameters = call.parameters.as<RecurrenceParameters>();
  const Tensor y{Layout::dense(Type::f32, v.shape), call.output.data};
  Shape states = before.shape;
  states[3] = parameters.snapshots * v.shape[3];
  const Tensor after{Layout::dense(Type::f32, states), y.data + y.span_bytes()};
  Recurrence recurrence{before, after, y, q, k, v, decay, extra, last, parameters};
  for (Tensor* input : {&recurrence.decay, &recurrence.extra}) {
    for (const int axis : {2, 3}) {
      if (input->shape[axis] == 1) input->strides[axis] = 0;
    }
  }
  if (call.op == Op::selective_scan)
    recurrence.neighbours = static_cast<int>(v.shape[1] / k.shape[1]);
  if (call.op != Op::linear_attention) return recurrence;
  for (Tensor* transposed : {&recurrence.before, &recurrence.after}) {
    std::swap(transposed->shape[0], transposed->shape[1]);
    std::swap(transposed->strides[0], transposed->strides[1]);
  }
  return recurrence;
}

}  // namespace outboard
