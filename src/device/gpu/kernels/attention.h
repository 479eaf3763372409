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

/// Any types, strides and head sizes, in float32.
void add_plain_attention(Launches& launches, const Attention& attention);

/// Flash attention on tensor cores, for aligned f16 caches with heads of 64 or 128.
bool suits_flash_attention(const Attention& attention);
void add_flash_attention(Launches& launches, const Attention& attention);

}  // namespace outboard::gpu
