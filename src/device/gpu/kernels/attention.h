#pragma once

#include "device/gpu/kernels/rowwise.h"

namespace outboard::gpu {

/// The tensors of Op::attention.
struct Attention {
  Tensor q;
  Tensor k;
  Tensor v;
  Tensor output;
  Scoring scoring;
};

void add_attention(Launches& launches, const Attention& attention);

/// Of one 16-bit type, with heads of 64 or 128, a positive scale, and no mask, sinks or cap. False
/// if their strides do not suit. Needs Capabilities::warpgroup_mma.
bool add_hopper_attention(Launches& launches, const Attention& attention);

/// Any types, strides and head sizes, in float32: for what flash attention cannot take.
void add_plain_attention(Launches& launches, const Attention& attention);

}  // namespace outboard::gpu
