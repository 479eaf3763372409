// What each family of files calls RWKV-7's tensors.
#pragma once

#include <string_view>

namespace outboard::rwkv {

/// A norm's name lacks ".weight" and ".bias". In a name with a `*`, that stands for a letter.
struct Naming {
  std::string_view embedding, embedding_norm, output_norm, head;
  /// Before a layer's number. The names from here on follow that number and a dot.
  std::string_view layers;
  std::string_view time_norm, shift, stacked_shifts;
  std::string_view receptance, key, value, output;
  std::string_view down, up, bias;
  std::string_view removal_scale, rate_share, bonus, head_norm;
  std::string_view channel_norm, channel_shift, channel_key, channel_value;
  bool low_ranks_are_in_by_out = false;
};

inline constexpr Naming kBlinkDlNaming{
    .embedding = "emb.weight",
    .embedding_norm = "blocks.0.ln0",
    .output_norm = "ln_out",
    .head = "head.weight",
    .layers = "blocks.",
    .time_norm = "ln1",
    .shift = "att.x_*",
    .receptance = "att.receptance.weight",
    .key = "att.key.weight",
    .value = "att.value.weight",
    .output = "att.output.weight",
    .down = "att.*1",
    .up = "att.*2",
    .bias = "att.*0",
    .removal_scale = "att.k_k",
    .rate_share = "att.k_a",
    .bonus = "att.r_k",
    .head_norm = "att.ln_x",
    .channel_norm = "ln2",
    .channel_shift = "ffn.x_k",
    .channel_key = "ffn.key.weight",
    .channel_value = "ffn.value.weight",
    .low_ranks_are_in_by_out = true,
};

inline constexpr Naming kFlaNaming{
    .embedding = "model.embeddings.weight",
    .embedding_norm = "model.layers.0.pre_norm",
    .output_norm = "model.norm",
    .head = "lm_head.weight",
    .layers = "model.layers.",
    .time_norm = "attn_norm",
    .shift = "attn.x_*",
    .stacked_shifts = "attn.x_x",
    .receptance = "attn.r_proj.weight",
    .key = "attn.k_proj.weight",
    .value = "attn.v_proj.weight",
    .output = "attn.o_proj.weight",
    .down = "attn.*_lora.lora.0.weight",
    .up = "attn.*_lora.lora.2.weight",
    .bias = "attn.*_lora.lora.2.bias",
    .removal_scale = "attn.k_k",
    .rate_share = "attn.k_a",
    .bonus = "attn.r_k",
    .head_norm = "attn.g_norm",
    .channel_norm = "ffn_norm",
    .channel_shift = "ffn.x_k",
    .channel_key = "ffn.key.weight",
    .channel_value = "ffn.value.weight",
};

inline constexpr Naming kGgufNaming{
    .embedding = "token_embd.weight",
    .embedding_norm = "token_embd_norm",
    .output_norm = "output_norm",
    .head = "output.weight",
    .layers = "blk.",
    .time_norm = "attn_norm",
    .stacked_shifts = "time_mix_lerp_fused.weight",
    .receptance = "time_mix_receptance.weight",
    .key = "time_mix_key.weight",
    .value = "time_mix_value.weight",
    .output = "time_mix_output.weight",
    .down = "time_mix_*1.weight",
    .up = "time_mix_*2.weight",
    .bias = "time_mix_*0.weight",
    .removal_scale = "time_mix_k_k.weight",
    .rate_share = "time_mix_k_a.weight",
    .bonus = "time_mix_r_k.weight",
    .head_norm = "time_mix_ln",
    .channel_norm = "attn_norm_2",
    .channel_shift = "channel_mix_lerp_k.weight",
    .channel_key = "channel_mix_key.weight",
    .channel_value = "channel_mix_value.weight",
};

/// RWKV-X has BlinkDL's names, with one prefix for the recurrent part and one for attention.
inline constexpr std::string_view kRecurrentPrefix = "rwkv.";
inline constexpr std::string_view kAttentionPrefix = "moba.";

}  // namespace outboard::rwkv
