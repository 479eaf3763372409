#include "formats/rwkv_samples.h"

#include <fmt/core.h>

#include <random>

namespace outboard::rwkv {
namespace {

using formats::Extents;
using formats::StoredTensor;

class SampleWriter {
 public:
  SampleWriter(Family family, int64_t width) : family_(family), width_(width) {}

  formats::Tensors write() {
    matrix({"emb", "model.embeddings", "token_embd"}, 5, width_);
    matrix({"head", "lm_head", "output"}, 5, width_);
    norm({"blocks.0.ln0", "model.layers.0.pre_norm", "token_embd_norm"});
    norm({"ln_out", "model.norm", "output_norm"});
    for (int layer = 0; layer < 2; ++layer) {
      prefix_ = {fmt::format("blocks.{}.", layer), fmt::format("model.layers.{}.", layer),
                 fmt::format("blk.{}.", layer)};
      write_layer();
      low_rank('w', 3);
      low_rank('a', 4);
      low_rank('g', 6);
      if (layer > 0 || family_ == Family::blinkdl) low_rank('v', 2);
      if (layer == 0 && family_ == Family::gguf) low_rank('v', 4);
    }
    return tensors_;
  }

 private:
  struct Names {
    std::string blinkdl, fla, gguf;

    Names operator+(const std::string& end) const { return {blinkdl + end, fla + end, gguf + end}; }
  };

  std::string own(const Names& names) const {
    if (family_ == Family::blinkdl) return prefix_.blinkdl + names.blinkdl;
    return family_ == Family::gguf ? prefix_.gguf + names.gguf : prefix_.fla + names.fla;
  }

  StoredTensor& add(const Names& names, const Extents& shape, Type type = Type::bf16) {
    const int64_t count = StoredTensor{.shape = shape}.elements();
    return tensors_[own(names)] = formats::make_tensor(
               type, shape, sample_values(prefix_.blinkdl + names.blinkdl, count));
  }

  void matrix(const Names& names, int64_t out, int64_t in) {
    const bool is_quantised = family_ == Family::gguf && in % 32 == 0;
    add(names + ".weight", {out, in}, is_quantised ? Type::q8_0 : Type::bf16);
  }

  void vector(const Names& names) {
    add(names, family_ == Family::blinkdl ? Extents{1, 1, width_} : Extents{width_});
  }

  void norm(const Names& names) {
    add(names + ".weight", {width_}, Type::f32);
    add(names + ".bias", {width_}, Type::f32);
  }

  void low_rank(char letter, int64_t rank) {
    const Names stem{fmt::format("att.{}", letter), fmt::format("attn.{}_lora.lora.", letter),
                     fmt::format("time_mix_{}", letter)};
    StoredTensor& down =
        add({stem.blinkdl + "1", stem.fla + "0.weight", stem.gguf + "1.weight"}, {width_, rank});
    StoredTensor& up =
        add({stem.blinkdl + "2", stem.fla + "2.weight", stem.gguf + "2.weight"}, {rank, width_});
    if (letter != 'g') vector({stem.blinkdl + "0", stem.fla + "2.bias", stem.gguf + "0.weight"});
    if (family_ == Family::blinkdl) return;
    down = down.transposed();
    up = up.transposed();
  }

  void shifts() {
    std::vector<float> stacked;
    for (const std::string name : {"x_r", "x_w", "x_k", "x_v", "x_a", "x_g"}) {
      const auto values = sample_values(prefix_.blinkdl + "att." + name, width_);
      stacked.insert(stacked.end(), values.begin(), values.end());
      if (family_ <= Family::fla) add({"att." + name, "attn." + name}, {1, 1, width_});
    }
    if (family_ <= Family::fla) return;
    const Extents shape = family_ == Family::gguf ? Extents{6, 1, 1, width_} : Extents{6, width_};
    tensors_[own({"", "attn.x_x", "time_mix_lerp_fused.weight"})] =
        formats::make_tensor(Type::f32, shape, stacked);
  }

  void write_layer() {
    shifts();
    norm({"ln1", "attn_norm", "attn_norm"});
    norm({"ln2", "ffn_norm", "attn_norm_2"});
    norm({"att.ln_x", "attn.g_norm", "time_mix_ln"});
    vector({"att.k_k", "attn.k_k", "time_mix_k_k.weight"});
    vector({"att.k_a", "attn.k_a", "time_mix_k_a.weight"});
    add({"att.r_k", "attn.r_k", "time_mix_r_k.weight"},
        family_ == Family::gguf ? Extents{width_} : Extents{2, width_ / 2});
    matrix({"att.receptance", "attn.r_proj", "time_mix_receptance"}, width_, width_);
    matrix({"att.key", "attn.k_proj", "time_mix_key"}, width_, width_);
    matrix({"att.value", "attn.v_proj", "time_mix_value"}, width_, width_);
    matrix({"att.output", "attn.o_proj", "time_mix_output"}, width_, width_);
    vector({"ffn.x_k", "ffn.x_k", "channel_mix_lerp_k.weight"});
    matrix({"ffn.key", "ffn.key", "channel_mix_key"}, 2 * width_, width_);
    matrix({"ffn.value", "ffn.value", "channel_mix_value"}, width_, 2 * width_);
  }

  Family family_;
  int64_t width_;
  Names prefix_;
  formats::Tensors tensors_;
};

}  // namespace

std::vector<float> sample_values(std::string_view name, int64_t count) {
  std::minstd_rand random(std::hash<std::string_view>()(name));
  std::vector<float> values(count);
  // 127 in each block makes the scale of q8_0 one.
  for (int64_t i = 0; i < count; ++i) values[i] = i % 32 == 31 ? 127 : random() % 128;
  return values;
}

formats::Tensors sample_model(Family family, int64_t width) {
  return SampleWriter(family, width).write();
}

formats::Metadata sample_gguf_keys(int64_t width) {
  return {{"general.architecture", "rwkv7"},
          {"rwkv7.block_count", int64_t{2}},
          {"rwkv7.wkv.head_size", width / 2},
          {"rwkv7.attention.layer_norm_epsilon", 1e-5},
          {"tokenizer.ggml.model", "rwkv"},
          {"tokenizer.ggml.tokens", std::vector<std::string>{"<s>", "a", "\\n", "aa", "[PAD4]"}}};
}

formats::Tensors sample_rwkv_x() {
  formats::Tensors tensors;
  for (const auto& [name, tensor] : sample_model(Family::blinkdl)) {
    tensors["rwkv." + name] = tensor;
    if (!name.starts_with("blocks.1.")) continue;
    const std::string part = name.substr(9);
    const bool is_projection = tensor.shape == Extents{64, 64};
    if (part.starts_with("att.") && !is_projection) continue;
    tensors["moba.0." + part] = formats::make_tensor(
        tensor.type, tensor.shape, sample_values("moba.0." + part, tensor.elements()));
  }
  return tensors;
}

}  // namespace outboard::rwkv
