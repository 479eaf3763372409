// SwinIR (arXiv 2108.10257) and Swin2SR (arXiv 2209.11345): residual stages at one resolution, and
// a head that enlarges. Swin2SR has the blocks of Swin's second version, and some 1 x 1 layers
// more.
#include <algorithm>
#include <cmath>

#include "models/swin/network.h"
#include "models/swin/swinir_names.h"

namespace outboard::swin {
namespace {

constexpr Colour kSwinirMean{0.4488F, 0.4371F, 0.4040F};

// Settings that change the result and leave no trace in the tensors.
void refuse_unsupported_config(const formats::TensorFile& file) {
  const auto number = [&](const std::string& key) -> std::optional<double> {
    if (const auto* integer = file.find_metadata<int64_t>("config." + key)) return *integer;
    if (const auto* real = file.find_metadata<double>("config." + key)) return *real;
    return std::nullopt;
  };
  const auto refuse_unless = [](bool holds, std::string_view key, const auto& wanted) {
    if (!holds) fail(ErrorCode::unsupported, "{} in config.json must be {}", key, wanted);
  };
  constexpr std::array<std::pair<const char*, double>, 4> kFixed{
      {{"window_size", kWindow}, {"patch_size", 1}, {"img_range", 1}, {"layer_norm_eps", 1e-5}}};
  for (const auto& [key, wanted] : kFixed)
    refuse_unless(number(key).value_or(wanted) == wanted, key, wanted);
  // Up to the window's size, it turns shifting off.
  refuse_unless(number("image_size").value_or(INFINITY) > kWindow, "image_size",
                "above the window's size");
  const auto* activation = file.find_metadata<std::string>("config.hidden_act");
  refuse_unless(activation == nullptr || *activation == "gelu", "hidden_act", "gelu");
}

// Swin2SR's bias table, which a small network makes of log-spaced offsets.
std::vector<float> continuous_bias(const Filters& hidden, const Filters& output) {
  constexpr int kReach = kWindow - 1;
  const auto spaced = [](int offset) {
    return std::copysign(std::log2(1 + 8.0 * std::abs(offset) / kReach) / 3, offset);
  };
  std::vector<float> table;
  std::vector<double> features(hidden.count);
  for (int dy = -kReach; dy <= kReach; ++dy) {
    for (int dx = -kReach; dx <= kReach; ++dx) {
      const double y = spaced(dy);
      const double x = spaced(dx);
      for (int64_t i = 0; i < hidden.count; ++i) {
        features[i] =
            std::max(hidden.taps[2 * i] * y + hidden.taps[2 * i + 1] * x + hidden.bias[i], 0.0);
      }
      for (int64_t head = 0; head < output.count; ++head) {
        double sum = 0;
        for (int64_t i = 0; i < hidden.count; ++i)
          sum += output.taps[head * hidden.count + i] * features[i];
        table.push_back(static_cast<float>(16 / (1 + std::exp(-sum))));
      }
    }
  }
  return table;
}

Convolution leaking(Convolution layer, float leak) {
  layer.leak = leak;
  return layer;
}

class Swinir final : public Network {
 public:
  Swinir(Checkpoint& checkpoint, const SwinirNames& names) : names_(names) {
    second_version_ = checkpoint.has(block_prefix(0, 0) + names.attention + "logit_scale") ||
                      checkpoint.has_layer(names.embedding);
    mean_ = checkpoint.weights().add_vector("the mean", kSwinirMean);
    first_ = checkpoint.thin_convolution(checkpoint.filters(names.first, Checkpoint::kAny, 3, 3));
    width_ = checkpoint.count_of(first_);
    if (second_version_) embedding_ = {checkpoint.convolution(names.embedding, width_, 1, width_)};
    embedding_norm_ = checkpoint.norm(names.embedding_norm, width_);
    do {
      stages_.push_back(read_stage(checkpoint, stages_.size()));
    } while (has_block(checkpoint, stages_.size(), 0));
    norm_ = checkpoint.norm(names.norm, width_);
    after_body_ = read_connection(checkpoint, names.after_body, std::nullopt);
    read_head(checkpoint);
    require(scale() <= kMaxScale, "a model scales by at most {}, not by {}", kMaxScale, scale());
  }

  Summary summary() const override {
    size_t blocks = 0;
    for (const Stage& stage : stages_) blocks += stage.blocks.size();
    return {second_version_ ? "Swin2SR" : "SwinIR", scale(), width_, blocks};
  }

  // Even whole windows get one more, as in the authors' tests and Hugging Face's preprocessor.
  int64_t padded(int64_t side) const override { return round_up(side + 1, kWindow); }

  ValueId apply(Composer& composer, ValueId picture) const override {
    const ValueId shallow = composer.apply(first_, composer.subtract(picture, mean_));
    ValueId x = composer.apply(embedding_norm_, composer.apply(embedding_, shallow));
    for (const Stage& stage : stages_) {
      const ValueId residual = x;
      for (const Block& block : stage.blocks) x = composer.apply(block, x);
      x = composer.add(composer.apply(stage.connection, x), residual);
    }
    x = composer.apply(after_body_, composer.apply(norm_, x));
    return composer.apply(head_, composer.add(x, shallow));
  }

 private:
  struct Stage {
    std::vector<Block> blocks;
    std::vector<Convolution> connection;
  };

  int scale() const {
    int product = 1;
    for (const Convolution& layer : head_) product *= layer.enlarge * layer.shuffle;
    return product;
  }

  std::string block_prefix(size_t stage, size_t block) const {
    return fmt::format("{}{}.{}{}.", names_.stages, stage, names_.blocks, block);
  }

  bool has_block(const Checkpoint& checkpoint, size_t stage, size_t block) const {
    return checkpoint.has_layer(block_prefix(stage, block) + names_.attention_norm);
  }

  Attention read_dot_attention(Checkpoint& checkpoint, const std::string& prefix, int shift) const {
    const int64_t heads = checkpoint.shape(prefix + "relative_position_bias_table",
                                           {Checkpoint::kAny, Checkpoint::kAny})[1];
    const std::vector<float> bias = checkpoint.bias_table(prefix, heads, kWindow);
    const std::vector<float> scales(
        heads, std::sqrt(static_cast<float>(heads) / static_cast<float>(width_)));
    return checkpoint.attention(checkpoint.filters(prefix + "qkv", 3 * width_, 1, width_), scales,
                                bias, {kWindow, shift, Scores::dot});
  }

  // Keys have no bias.
  Filters read_cosine_qkv(Checkpoint& checkpoint, const std::string& prefix) const {
    constexpr auto kNone = Checkpoint::Bias::none;
    if (&names_ == &kTransformersNames) {
      Filters qkv = checkpoint.filters(prefix + "query", width_, 1, width_);
      qkv.append(checkpoint.filters(prefix + "key", width_, 1, width_, kNone));
      qkv.append(checkpoint.filters(prefix + "value", width_, 1, width_));
      return qkv;
    }
    Filters qkv = checkpoint.filters(prefix + "qkv", 3 * width_, 1, width_, kNone);
    std::ranges::copy(checkpoint.values(prefix + "q_bias", {width_}), qkv.bias.begin());
    std::ranges::copy(checkpoint.values(prefix + "v_bias", {width_}), qkv.bias.end() - width_);
    return qkv;
  }

  Attention read_cosine_attention(Checkpoint& checkpoint, const std::string& prefix,
                                  int shift) const {
    // The only trace of the window's size in the authors' files.
    if (const std::string table = prefix + "relative_coords_table"; checkpoint.has(table))
      checkpoint.shape(table, {1, 2 * kWindow - 1, 2 * kWindow - 1, 2});
    const std::vector<float> scales = checkpoint.cosine_scales(prefix);
    const std::string mlp = prefix + names_.position_mlp;
    const Filters hidden = checkpoint.filters(mlp + "0", Checkpoint::kAny, 1, 2);
    const Filters output =
        checkpoint.filters(mlp + "2", std::ssize(scales), 1, hidden.count, Checkpoint::Bias::none);
    WindowAttentionParameters window{kWindow, shift, Scores::cosine};
    // transformers adds its mask twice, and cosine logits can be far enough apart for that to show.
    if (&names_ == &kTransformersNames) window.penalty *= 2;
    return checkpoint.attention(read_cosine_qkv(checkpoint, prefix), scales,
                                continuous_bias(hidden, output), window);
  }

  Block read_block(Checkpoint& checkpoint, const std::string& prefix, int shift) const {
    Block block{.norms_first = !second_version_};
    const std::string attention = prefix + names_.attention;
    block.attention = second_version_ ? read_cosine_attention(checkpoint, attention, shift)
                                      : read_dot_attention(checkpoint, attention, shift);
    block.attention.output =
        checkpoint.convolution(prefix + names_.attention_output, width_, 1, width_);
    block.attention_norm = checkpoint.norm(prefix + names_.attention_norm, width_);
    block.expand = checkpoint.convolution(prefix + names_.expand, Checkpoint::kAny, 1, width_);
    block.contract = checkpoint.convolution(prefix + names_.contract, width_, 1,
                                            checkpoint.count_of(block.expand));
    block.mlp_norm = checkpoint.norm(prefix + names_.mlp_norm, width_);
    return block;
  }

  // One convolution, or the three narrower ones of "3conv". `projection` joins the last.
  std::vector<Convolution> read_connection(Checkpoint& checkpoint, const std::string& name,
                                           const std::optional<Filters>& projection) const {
    constexpr float kLeak = 0.2F;
    std::vector<Convolution> layers;
    Filters last;
    if (checkpoint.has_layer(name + ".0")) {
      const Convolution narrow = checkpoint.convolution(name + ".0", Checkpoint::kAny, 3, width_);
      const int64_t inner = checkpoint.count_of(narrow);
      layers = {leaking(narrow, kLeak),
                leaking(checkpoint.convolution(name + ".2", inner, 1, inner), kLeak)};
      last = checkpoint.filters(name + ".4", width_, 3, inner);
    } else {
      last = checkpoint.filters(name, width_, 3, width_);
    }
    layers.push_back(checkpoint.convolution(projection ? last.followed_by(*projection) : last));
    return layers;
  }

  Stage read_stage(Checkpoint& checkpoint, size_t index) const {
    Stage stage;
    for (size_t block = 0; block == 0 || has_block(checkpoint, index, block); ++block) {
      stage.blocks.push_back(
          read_block(checkpoint, block_prefix(index, block), shift_of_block(block)));
    }
    const std::string prefix = fmt::format("{}{}.", names_.stages, index);
    std::optional<Filters> projection;
    if (second_version_)
      projection = checkpoint.filters(prefix + names_.stage_projection, width_, 1, width_);
    stage.connection = read_connection(checkpoint, prefix + "conv", projection);
    return stage;
  }

  void read_head(Checkpoint& checkpoint) {
    const auto colours = [](Filters filters) {
      filters.rescale_colours({1, 1, 1}, kSwinirMean);
      return filters;
    };
    if (!checkpoint.has_layer(names_.before_upsampling)) {
      if (checkpoint.has_layer(names_.last) && !checkpoint.has_layer(names_.direct))
        fail(ErrorCode::unsupported, "this model restores pictures, and does not enlarge them");
      const Filters direct = checkpoint.filters(names_.direct, Checkpoint::kAny, 3, width_);
      const int factor = shuffle_factor(direct, 3);
      head_ = {checkpoint.shuffling(colours(direct), factor)};
      return;
    }
    constexpr float kLeak = 0.01F;
    head_ = {leaking(checkpoint.convolution(names_.before_upsampling, Checkpoint::kAny, 3, width_),
                     kLeak)};
    const int64_t features = checkpoint.count_of(head_[0]);
    if (checkpoint.has_layer(std::string(names_.nearest) + "hr")) {
      read_repetitions(checkpoint, features);
    } else {
      read_shuffles(checkpoint, features);
    }
    head_.push_back(
        checkpoint.convolution(colours(checkpoint.filters(names_.last, 3, 3, features))));
  }

  void read_repetitions(Checkpoint& checkpoint, int64_t features) {
    constexpr float kLeak = 0.2F;
    for (const std::string_view step : {"up1", "up2", "hr"}) {
      const std::string name = names_.nearest + std::string(step);
      if (step == "up2" && !checkpoint.has_layer(name)) continue;
      head_.push_back(leaking(checkpoint.convolution(name, features, 3, features), kLeak));
      head_.back().enlarge = step == "hr" ? 1 : 2;
    }
  }

  void read_shuffles(Checkpoint& checkpoint, int64_t features) {
    auto steps = names_.shuffles;
    if (checkpoint.has_layer(names_.tripling)) steps[0] = names_.tripling;
    for (const char* name : steps) {
      if (name != steps[0] && !checkpoint.has_layer(name)) return;
      const Filters spread = checkpoint.filters(name, Checkpoint::kAny, 3, features);
      head_.push_back(checkpoint.shuffling(spread, shuffle_factor(spread, features)));
    }
  }

  const SwinirNames& names_;
  bool second_version_ = false;
  int64_t width_ = 0;
  WeightId mean_ = 0;
  Convolution first_{};
  std::vector<Convolution> embedding_;  // One or none.
  Norm embedding_norm_{};
  std::vector<Stage> stages_;
  Norm norm_{};
  std::vector<Convolution> after_body_;
  std::vector<Convolution> head_;
};

}  // namespace

std::unique_ptr<Network> read_swinir(Checkpoint& checkpoint) {
  if (checkpoint.has_layer(kTransformersNames.first)) {
    refuse_unsupported_config(checkpoint.file());
    return std::make_unique<Swinir>(checkpoint, kTransformersNames);
  }
  // Many convolutional upscalers also have a layer of the first name.
  if (!checkpoint.has_layer(kAuthorsNames.first) ||
      !checkpoint.has_layer(kAuthorsNames.embedding_norm)) {
    return nullptr;
  }
  return std::make_unique<Swinir>(checkpoint, kAuthorsNames);
}

}  // namespace outboard::swin
