// The parts of an RWKV-7 layer between its products. Every vector is f32 and aligned to 16 bytes.
#pragma once

#include "device/gpu/kernels/launch.h"

namespace outboard::gpu {

/// Some floats for each sequence.
struct PerSequence {
  float* data = nullptr;
  int64_t pitch = 0;  ///< In floats.

  OUTBOARD_PORTABLE float* of(int sequence) const { return data + sequence * pitch; }
};

/// With u = layer_norm(x) * gain + bias: mix i = u + (the u of the token before - u) * shares i.
struct TokenShift {
  static constexpr int kMaxMixes = 6;

  const float* x;  ///< [columns, tokens, sequences]
  const float* gain;
  const float* bias;
  const float* shares;
  PerSequence before;  ///< What precedes the first token.
  PerSequence after;   ///< Optional: receives the last token's u. It may be `before`.
  float* normal;       ///< Optional: receives every u.
  float* mixes;        ///< [columns, tokens, sequences, mix_count]
  float epsilon;
  int columns;  ///< A multiple of 4.
  int tokens;
  int sequences;
  int mix_count;
};

void add_token_shift(Launches& launches, const TokenShift& shift);

/// From the projections of some tokens to the input of the output projection:
///
///     w = exp(decay_scale * sigmoid(decay + decay_bias))      a = sigmoid(rate + rate_bias)
///     k = key * (1 + (a - 1) * rate_share)                    n = l2_norm(key * removal_scale)
///     v = value + (first_value - value) * sigmoid(lean + lean_bias)
///     y = wkv7(state, receptance, k, v, w, -n, n * a)
///     output = (layer_norm(y) * gain + bias + v * sum(receptance * k * bonus)) * gate
///
/// Norms and the sum are over a head.
struct HeadUpdate {
  static constexpr int kHeadSize = 64;

  // [kHeadSize, heads, tokens, sequences]
  const float* receptance;
  const float* decay;
  const float* key;
  const float* value;
  const float* rate;
  const float* gate;
  const float* first_value;  ///< Optional, with the lean and its bias.
  const float* lean;
  float* output;

  // [kHeadSize, heads]
  const float* decay_bias;
  const float* rate_bias;
  const float* lean_bias;
  const float* rate_share;
  const float* removal_scale;
  const float* bonus;
  const float* gain;
  const float* bias;

  PerSequence before;  ///< The states.
  PerSequence after;   ///< It may be `before`.
  float decay_scale;
  float length_epsilon;
  float norm_epsilon;
  int heads;
  int tokens;
  int sequences;
};

void add_head_update(Launches& launches, HeadUpdate update);

}  // namespace outboard::gpu
