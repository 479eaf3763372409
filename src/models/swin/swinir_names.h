// What the two families of SwinIR and Swin2SR files call the same layers.
#pragma once

#include <array>

namespace outboard::swin {

struct SwinirNames {
  const char* first;
  const char* embedding;  ///< Swin2SR's alone, as is `stage_projection`.
  const char* embedding_norm;
  const char* stages;
  const char* norm;
  const char* after_body;

  // In a stage.
  const char* blocks;
  const char* stage_projection;

  // In a block.
  const char* attention;
  const char* position_mlp;  ///< In the attention.
  const char* attention_output;
  const char* attention_norm;
  const char* expand;
  const char* contract;
  const char* mlp_norm;

  // In the heads.
  const char* direct;
  const char* before_upsampling;
  std::array<const char*, 3> shuffles;
  const char* tripling;
  const char* nearest;  ///< Before "up1", "up2" and "hr".
  const char* last;
};

inline constexpr SwinirNames kAuthorsNames{
    .first = "conv_first",
    .embedding = "patch_embed.proj",
    .embedding_norm = "patch_embed.norm",
    .stages = "layers.",
    .norm = "norm",
    .after_body = "conv_after_body",
    .blocks = "residual_group.blocks.",
    .stage_projection = "patch_embed.proj",
    .attention = "attn.",
    .position_mlp = "cpb_mlp.",
    .attention_output = "attn.proj",
    .attention_norm = "norm1",
    .expand = "mlp.fc1",
    .contract = "mlp.fc2",
    .mlp_norm = "norm2",
    .direct = "upsample.0",
    .before_upsampling = "conv_before_upsample.0",
    .shuffles = {"upsample.0", "upsample.2", "upsample.4"},
    .tripling = "upsample.0",
    .nearest = "conv_",
    .last = "conv_last",
};

inline constexpr SwinirNames kTransformersNames{
    .first = "swin2sr.first_convolution",
    .embedding = "swin2sr.embeddings.patch_embeddings.projection",
    .embedding_norm = "swin2sr.embeddings.patch_embeddings.layernorm",
    .stages = "swin2sr.encoder.stages.",
    .norm = "swin2sr.layernorm",
    .after_body = "swin2sr.conv_after_body",
    .blocks = "layers.",
    .stage_projection = "patch_embed.projection",
    .attention = "attention.self.",
    .position_mlp = "continuous_position_bias_mlp.",
    .attention_output = "attention.output.dense",
    .attention_norm = "layernorm_before",
    .expand = "intermediate.dense",
    .contract = "output.dense",
    .mlp_norm = "layernorm_after",
    .direct = "upsample.conv",
    .before_upsampling = "upsample.conv_before_upsample",
    .shuffles = {"upsample.upsample.convolution_0", "upsample.upsample.convolution_1",
                 "upsample.upsample.convolution_2"},
    .tripling = "upsample.upsample.convolution",
    .nearest = "upsample.conv_",
    .last = "upsample.final_convolution",
};

}  // namespace outboard::swin
