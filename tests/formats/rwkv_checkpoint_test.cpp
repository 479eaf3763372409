#include "formats/rwkv_samples.h"
#include "formats/scratch_folder.h"
#include "models/rwkv/checkpoint.h"
#include "support/expect.h"
#include "support/shared_data.h"

namespace outboard::rwkv {
namespace {

using formats::Extents;
using formats::Tensors;

constexpr int64_t kWidth = 64;

void expect_vector(const Vector& found, const std::string& name) {
  EXPECT_EQ(found, sample_values(name, kWidth)) << name;
}

void expect_matrix(const Matrix& found, const std::string& name, int64_t out, int64_t in) {
  EXPECT_EQ(found.shape, (Extents{out, in})) << name;
  EXPECT_EQ(found.to_floats(), sample_values(name, out * in)) << name;
}

void expect_norm(const Norm& found, const std::string& name) {
  expect_vector(found.weight, name + ".weight");
  expect_vector(found.bias, name + ".bias");
}

void expect_low_rank(const LowRank& found, const std::string& name, int64_t rank) {
  expect_matrix(found.down.transposed(), name + "1", kWidth, rank);
  expect_matrix(found.up.transposed(), name + "2", rank, kWidth);
  EXPECT_EQ(found.bias, sample_values(name + "0", name.ends_with('g') ? 0 : kWidth)) << name;
}

void expect_channel_mix(const ChannelMix& found, const std::string& block) {
  expect_norm(found.norm, block + "ln2");
  expect_vector(found.shift, block + "ffn.x_k");
  expect_matrix(found.key, block + "ffn.key.weight", 2 * kWidth, kWidth);
  expect_matrix(found.value, block + "ffn.value.weight", kWidth, 2 * kWidth);
}

template <typename Block>
void expect_projections(const Block& found, const Matrix& query, const std::string& block) {
  expect_norm(found.norm, block + "ln1");
  expect_matrix(query, block + "att.receptance.weight", kWidth, kWidth);
  expect_matrix(found.key, block + "att.key.weight", kWidth, kWidth);
  expect_matrix(found.value, block + "att.value.weight", kWidth, kWidth);
  expect_matrix(found.output, block + "att.output.weight", kWidth, kWidth);
}

void expect_time_mix(const TimeMix& found, const std::string& block) {
  expect_projections(found, found.receptance, block);
  ASSERT_EQ(std::ssize(found.shift), 6 * kWidth);
  for (int i = 0; i < 6; ++i) {
    const auto row = found.shift.begin() + i * kWidth;
    expect_vector({row, row + kWidth}, block + "att.x_" + "rwkvag"[i]);
  }
  expect_low_rank(found.decay, block + "att.w", 3);
  expect_low_rank(found.rate, block + "att.a", 4);
  expect_low_rank(found.gate, block + "att.g", 6);
  ASSERT_EQ(found.value_residual.has_value(), block != "blocks.0.");
  if (found.value_residual) expect_low_rank(*found.value_residual, block + "att.v", 2);
  expect_vector(found.removal_scale, block + "att.k_k");
  expect_vector(found.rate_share, block + "att.k_a");
  expect_vector(found.bonus, block + "att.r_k");
  expect_norm(found.head_norm, block + "att.ln_x");
}

Extents sizes_of(const Checkpoint& model) {
  const auto [vocabulary, width, heads, head_size] = model.sizes;
  return {vocabulary, width, heads, head_size, std::ssize(model.layers)};
}

void expect_sample_model(const Checkpoint& model) {
  ASSERT_EQ(sizes_of(model), (Extents{5, kWidth, 2, 32, 2}));
  expect_matrix(model.embedding, "emb.weight", 5, kWidth);
  expect_matrix(model.head, "head.weight", 5, kWidth);
  expect_norm(model.embedding_norm, "blocks.0.ln0");
  expect_norm(model.output_norm, "ln_out");
  for (int i = 0; i < 2; ++i) {
    expect_time_mix(model.layers[i].time_mix, fmt::format("blocks.{}.", i));
    expect_channel_mix(model.layers[i].channel_mix, fmt::format("blocks.{}.", i));
  }
}

Checkpoint load_bytes(std::string_view bytes) {
  const formats::ScratchFolder folder;
  return read_checkpoint(open_model(folder.write("model", bytes)));
}

testing::AssertionResult refuses_model(const Tensors& tensors, std::string_view words,
                                       const formats::Metadata& metadata = {}) {
  return check::refuses([&] { read_checkpoint({"model", tensors, metadata}); }, words);
}

TEST(RwkvCheckpoint, ReadsBlinkDlsFiles) {
  expect_sample_model(load_bytes(pytorch_archive(sample_model(Family::blinkdl))));
  expect_sample_model(load_bytes(safetensors_file(sample_model(Family::blinkdl))));
}

TEST(RwkvCheckpoint, ReadsFlaHubsFiles) {
  expect_sample_model(load_bytes(safetensors_file(sample_model(Family::fla))));
  expect_sample_model(load_bytes(safetensors_file(sample_model(Family::older_fla))));
}

TEST(RwkvCheckpoint, ReadsGgufAndKeepsItQuantised) {
  const Checkpoint model = load_bytes(gguf_file(sample_model(Family::gguf), sample_gguf_keys()));
  expect_sample_model(model);
  EXPECT_EQ(model.head.type, Type::q8_0);
}

TEST(RwkvCheckpoint, PlacesRwkvXsAttention) {
  const Checkpoint model = load_bytes(pytorch_archive(sample_rwkv_x()));
  expect_sample_model(model);
  EXPECT_FALSE(model.layers[0].attention);
  const AttentionBlock& block = model.layers[1].attention.value();
  expect_projections(block, block.query, "moba.0.");
  expect_channel_mix(block.channel_mix, "moba.0.");

  Tensors uneven = sample_rwkv_x();
  uneven["moba.2.ln1.bias"] = {};
  EXPECT_TRUE(refuses_model(uneven, "3 attention blocks cannot be spread evenly over 2 layers"));
}

TEST(RwkvCheckpoint, NamesAnyTensorThatIsMissingOrMisshapen) {
  const std::vector<std::pair<Tensors, formats::Metadata>> models{
      {sample_rwkv_x(), {}},
      {sample_model(Family::fla), {}},
      {sample_model(Family::gguf), sample_gguf_keys()}};
  for (const auto& [whole, keys] : models) {
    for (const auto& [name, tensor] : whole) {
      const bool is_unused =
          name.starts_with("blk.0.time_mix_v") || name.starts_with("rwkv.blocks.0.att.v");
      if (is_unused && name.find("value") == name.npos) continue;
      Tensors changed = whole;
      changed[name] = formats::make_tensor(Type::f32, {3, 5, 7}, Vector(105));
      EXPECT_TRUE(refuses_model(changed, name + " has the shape [3, 5, 7], but should", keys));
      changed.erase(name);
      EXPECT_TRUE(refuses_model(changed, name + " is missing", keys));
    }
  }
}

TEST(RwkvCheckpoint, RefusesALayoutThatWouldReadWrongly) {
  const auto with = [](const std::string& name, const Extents& shape, Type type = Type::bf16) {
    Tensors tensors = sample_model(Family::blinkdl);
    tensors.at(name).shape = shape;
    tensors.at(name).type = type;
    return tensors;
  };
  EXPECT_TRUE(refuses_model(with("blocks.0.att.w1", {3, 64}), "[3, 64], but should have [64, 3]"));
  EXPECT_TRUE(refuses_model(with("blocks.0.att.r_k", {64}), "r_k has the shape [64]"));
  EXPECT_TRUE(refuses_model(with("blocks.1.att.r_k", {4, 16}), "should have [2, 32]"));
  EXPECT_TRUE(refuses_model(with("head.weight", {5, 64}, Type::i16), "holds integers"));
  const Tensors fla = sample_model(Family::fla);
  EXPECT_TRUE(refuses_model(fla, "layers.2.", {{"config.num_hidden_layers", int64_t{3}}}));
  EXPECT_TRUE(refuses_model(fla, "epsilon 0.001", {{"config.norm_eps", 1e-3}}));
}

TEST(RwkvCheckpoint, NamesAnotherArchitecture) {
  Tensors variant = sample_model(Family::blinkdl);
  variant["blocks.0.ffn.s_emb.weight"] = {};
  EXPECT_TRUE(refuses_model(variant, "neither has the tensor blocks.0.ffn.s_emb.weight"));
  EXPECT_TRUE(refuses_model({}, "its architecture is llama", {{"general.architecture", "llama"}}));
  EXPECT_TRUE(refuses_model({{"blocks.0.att.time_maa_x", {}}}, "it is RWKV-6"));
  EXPECT_TRUE(
      refuses_model({{"wte", {}}}, "config.json says gpt2", {{"config.model_type", "gpt2"}}));
}

TEST(RwkvCheckpoint, HasItsVocabularyInsideOrBesideIt) {
  const formats::ScratchFolder folder;
  const auto plain = folder.write("a", safetensors_file(sample_model(Family::fla)));
  const auto gguf = folder.write("b", gguf_file(sample_model(Family::gguf), sample_gguf_keys()));
  EXPECT_FALSE(find_tokenizer(open_model(plain)));
  folder.write(kVocabularyFile, "1 'z' 1\n");
  EXPECT_EQ(find_tokenizer(open_model(plain)).value().bytes(1), "z");
  EXPECT_EQ(find_tokenizer(open_model(gguf)).value().encode("aaa\n"), (std::vector{3, 1, 2}));
}

TEST(RwkvCheckpoint, FindsTheSizesOfSharedData) {
  const auto folder = check::shared_file("rwkv/data");
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << folder << " is absent";
  EXPECT_EQ(sizes_of(read_checkpoint(open_model(folder / "tiny-rwkv-7v0-834K.safetensors"))),
            (Extents{256, 64, 1, 64, 12}));
  const Checkpoint model = read_checkpoint(open_model(folder / "random-rwkvx.safetensors"));
  ASSERT_EQ(sizes_of(model), (Extents{256, 128, 2, 64, 4}));
  for (int i = 0; i < 4; ++i) EXPECT_EQ(model.layers[i].attention.has_value(), i % 2 == 1);
  const TimeMix& mix = model.layers[1].time_mix;
  EXPECT_EQ(
      (Extents{mix.decay.rank(), mix.rate.rank(), mix.value_residual->rank(), mix.gate.rank()}),
      (Extents{24, 16, 8, 32}));
}

}  // namespace
}  // namespace outboard::rwkv
