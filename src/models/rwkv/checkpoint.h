// The weights of RWKV-7 and RWKV-X in one form, whatever names and layout their file uses.
// Every shape is checked against the sizes, which come from the tensors.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/tensor_file.h"
#include "models/rwkv/tokenizer.h"

namespace outboard::rwkv {

/// Always [out, in], so a row is one output's weights. In the file's type, which may be quantised.
using Matrix = formats::StoredTensor;
/// One value for each channel, unless a comment says otherwise.
using Vector = std::vector<float>;

struct Sizes {
  int64_t vocabulary = 0;
  int64_t width = 0;
  int64_t heads = 0;
  int64_t head_size = 0;
};

struct Norm {
  Vector weight;
  Vector bias;
};

struct LowRank {
  Matrix down;  ///< [rank, width]
  Matrix up;    ///< [width, rank]
  Vector bias;  ///< Empty for the gate.

  int64_t rank() const { return down.shape[0]; }
};

struct TimeMix {
  Norm norm;
  Vector shift;  ///< [6, width]: the share of the previous token for r, w, k, v, a and g.
  Matrix receptance;
  Matrix key;
  Matrix value;
  Matrix output;
  LowRank decay;                          ///< w1, w2, w0
  LowRank rate;                           ///< a1, a2, a0
  LowRank gate;                           ///< g1, g2
  std::optional<LowRank> value_residual;  ///< v1, v2, v0; in every layer but the first.
  Vector removal_scale;                   ///< k_k
  Vector rate_share;                      ///< k_a
  Vector bonus;                           ///< r_k
  Norm head_norm;                         ///< ln_x
};

struct ChannelMix {
  Norm norm;
  Vector shift;
  Matrix key;    ///< [feed-forward width, width]
  Matrix value;  ///< [width, feed-forward width]
};

/// RWKV-X's block of softmax attention.
struct AttentionBlock {
  static constexpr int64_t kHeadSize = 64;

  Norm norm;
  Matrix query;
  Matrix key;
  Matrix value;
  Matrix output;
  ChannelMix channel_mix;
};

struct Layer {
  TimeMix time_mix;
  ChannelMix channel_mix;
  std::optional<AttentionBlock> attention;  ///< Runs after the channel mix.
};

struct Checkpoint {
  Sizes sizes;
  Matrix embedding;  ///< [vocabulary, width]
  Norm embedding_norm;
  std::vector<Layer> layers;
  Norm output_norm;
  Matrix head;  ///< [vocabulary, width]
};

/// Opens a path, a folder or a Hugging Face name, and downloads a vocabulary that comes with it.
formats::TensorFile open_model(const std::string& name);

/// Reads BlinkDL's, fla-hub's or llama.cpp's naming. The result does not need `file` to live.
Checkpoint read_checkpoint(const formats::TensorFile& file);

/// The vocabulary inside a GGUF file, or else the one in the model's folder.
std::optional<Tokenizer> find_tokenizer(const formats::TensorFile& file);

}  // namespace outboard::rwkv
