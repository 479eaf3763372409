#pragma once

#include "device/gpu/kernels/launch.h"
#include "plan/plan.h"

namespace outboard::gpu {

/// window_attention or pooled_attention, in float32 and of any layout.
void add_window_attention(Launches& launches, const Call& call);

/// A whole transformer block on a dense map of f32:
///
///     t = x + norm(projection(attention(qkv(x + context))))
///     output = t + norm(contraction(gelu(expansion(t)))), plus x with `adds_input`
///
/// With `norms_first`, each norm comes at the start of its branch instead.
struct WindowBlock {
  static constexpr int kSize = 8;  ///< Of a window.

  struct Linear {
    const uint16_t* weights;  ///< f16, a dense row for each output.
    const float* bias;        ///< May be null.
  };
  struct Norm {
    const float* weight;
    const float* bias;
    float epsilon;
  };

  const float* x;
  const float* context;  ///< A row for each unshifted window, or null.
  float* output;
  int channels;
  int width;
  int height;
  int maps;
  int heads;
  int head_size;
  int hidden;
  WindowAttentionParameters window;
  const float* scales;
  const float* bias;  ///< May be null.
  Linear qkv;
  Linear projection;
  Linear expansion;
  Linear contraction;
  std::array<Norm, 2> norms;
  bool norms_first;
  bool adds_input;
};

bool fits_window_block(int64_t channels, int64_t heads, int64_t head_size, int64_t hidden);
/// x, the context and the output are aligned to 16 bytes, and the output overlaps no input.
void add_window_block(Launches& launches, const WindowBlock& block);

}  // namespace outboard::gpu
