// NGswin (arXiv 2211.11436): a U-Net of three levels whose blocks see their windows' neighbours.
#include <algorithm>

#include "models/swin/network.h"

namespace outboard::swin {
namespace {

constexpr int kLevels = 3;
constexpr int64_t kCoarsestWindow = kWindow << (kLevels - 1);

// The statistics of the training pictures are in the authors' program, and not in the file.
constexpr Colour kNgswinMean{0.4485F, 0.4375F, 0.4045F};

Colour ngswin_deviation(int scale) {
  switch (scale) {
    case 2: return {0.2397F, 0.2290F, 0.2389F};
    case 3: return {0.2373F, 0.2265F, 0.2367F};
    case 4: return {0.2352F, 0.2244F, 0.2349F};
    default: fail(ErrorCode::unsupported, "NGswin scales by 2, 3 or 4, not by {}", scale);
  }
}

// The context's projection and the merge of its two directions, as one convolution over the 2 x 2
// groups that hold a window: the first lies backward from it, and the last forward.
Filters merge_directions(const Filters& projection, const Filters& merge) {
  Filters groups{merge.name, 0, 2, projection.depth};
  for (const int64_t tap : {3, 0}) {
    Filters direction{merge.name, projection.count, 2, projection.depth, {}, projection.bias};
    direction.taps.resize(direction.count * direction.length());
    for (int64_t row = 0; row < direction.count; ++row) {
      std::copy_n(&projection.taps[row * projection.depth], projection.depth,
                  &direction.taps[row * direction.length() + tap * projection.depth]);
    }
    groups.append(direction);
  }
  return groups.followed_by(merge);
}

class Ngswin final : public Network {
 public:
  explicit Ngswin(Checkpoint& checkpoint) {
    Filters first = checkpoint.filters("shallow_extract.conv1", Checkpoint::kAny, 3, 3);
    width_ = first.count;
    require(width_ % 16 == 0, "NGswin cannot have {} channels", width_);
    const Filters spread =
        checkpoint.filters("to_target.before_shuffle", Checkpoint::kAny, 3, width_);
    Filters last = checkpoint.filters("to_target.to_origin", 3, 3, 3);
    scale_ = shuffle_factor(spread, 3);
    first.divide_colours(ngswin_deviation(scale_));
    last.rescale_colours(ngswin_deviation(scale_), kNgswinMean);

    mean_ = checkpoint.weights().add_vector("the mean", kNgswinMean);
    first_ = checkpoint.thin_convolution(first);
    for (int level = 0; level < kLevels; ++level) encoders_[level] = read_level(checkpoint, level);
    depthwise_ = checkpoint.thin_convolution(
        checkpoint.filters("bottleneck.depthwise", joined_width(), 3, 1));
    pointwise_ = checkpoint.convolution("bottleneck.pointwise", width_, 1, joined_width());
    bottleneck_norm_ = checkpoint.norm("bottleneck.norm", width_);
    decoder_ = read_stage(checkpoint, "decoder_layer1.");
    norm_ = checkpoint.norm("norm", width_);
    head_ = {checkpoint.shuffling(spread, scale_), checkpoint.thin_convolution(last)};
  }

  Summary summary() const override {
    size_t blocks = decoder_.size();
    for (const Level& level : encoders_) blocks += level.blocks.size();
    return {"NGswin", scale_, width_, blocks, kCoarsestWindow};
  }

  // The context reflects about a window, so the coarsest level needs two.
  int64_t padded(int64_t side) const override {
    return std::max(round_up(side, kCoarsestWindow), 2 * kCoarsestWindow);
  }

  ValueId apply(Composer& composer, ValueId picture) const override {
    constexpr float kLeak = 0.01F;
    const ValueId shallow = composer.apply(first_, composer.subtract(picture, mean_));
    const ValueId joined = composer.map_like(shallow, joined_width());
    ValueId cascade = shallow;  // All levels' inputs so far, pooled down to this one's size.
    ValueId skip = kNoValue;
    int64_t filled = 0;
    for (int index = 0; index < kLevels; ++index) {
      const Level& level = encoders_[index];
      const bool descends = index + 1 < kLevels;
      const ValueId input = index == 0 ? shallow : composer.apply(level.projection, cascade);
      const auto [encoded, carried] = run_stage(composer, level.blocks, input, descends);
      if (index == 0) skip = encoded;
      const ValueId part = composer.channels(joined, filled, width_ >> (2 * index));
      add_shuffled(composer, encoded, composer.leaky(composer.channels(cascade, 0, width_), kLeak),
                   part);
      filled += width_ >> (2 * index);
      if (descends) cascade = descend(composer, level, cascade, carried);
    }
    ValueId x = composer.apply(pointwise_, composer.gelu(composer.apply(depthwise_, joined)));
    x = composer.add(composer.apply(bottleneck_norm_, x), skip);
    x = run_stage(composer, decoder_, x, false).result;
    return composer.apply(head_, composer.add(composer.apply(norm_, x), shallow));
  }

 private:
  struct Level {
    Convolution projection;  // In all but the first.
    std::vector<Block> blocks;
    Norm down_norm;  // These two in all but the last.
    Convolution reduction;
  };

  struct StageResult {
    ValueId result;
    ValueId carried;  // The result plus the last block's input, if it was asked for.
  };

  int64_t joined_width() const { return width_ + width_ / 4 + width_ / 16; }

  // Leaves the output layer to the caller.
  static std::pair<Attention, Filters> read_attention(Checkpoint& checkpoint,
                                                      const std::string& prefix, int64_t width,
                                                      int size, int shift) {
    const Filters qkv = checkpoint.filters(prefix + "qkv", Checkpoint::kAny, 1, width);
    const std::vector<float> scales = checkpoint.cosine_scales(prefix);
    const std::vector<float> bias = checkpoint.bias_table(prefix, std::ssize(scales), size);
    return {checkpoint.attention(qkv, scales, bias, {size, shift, Scores::cosine}),
            checkpoint.filters(prefix + "proj", width, 1, qkv.count / 3)};
  }

  Context read_context(Checkpoint& checkpoint, const std::string& prefix) const {
    Convolution unigram = checkpoint.thin_convolution(
        checkpoint.filters(prefix + "unigram_embed", width_ / 2, kWindow, 2));
    unigram.window = {.size = kWindow, .stride = kWindow};
    auto [attention, projection] =
        read_attention(checkpoint, prefix + "ngram_attn.", width_ / 2, 2, 0);
    attention.output = checkpoint.convolution(
        merge_directions(projection, checkpoint.filters(prefix + "merge", width_, 1, width_)));
    return {unigram, attention};
  }

  std::vector<Block> read_stage(Checkpoint& checkpoint, const std::string& stage) const {
    std::vector<Block> blocks;
    for (size_t index = 0;; ++index) {
      const std::string prefix = fmt::format("{}blocks.{}.", stage, index);
      if (index > 0 && !checkpoint.has_layer(prefix + "attn.qkv")) return blocks;
      const auto [attention, projection] =
          read_attention(checkpoint, prefix + "attn.", width_, kWindow, shift_of_block(index));
      Block& block = blocks.emplace_back();
      block.context = read_context(checkpoint, prefix + "ngram_window_partition.ngram_context.");
      block.attention = attention;
      block.attention.output = checkpoint.convolution(projection);
      block.attention_norm = checkpoint.norm(prefix + "norm1", width_);
      block.expand = checkpoint.convolution(prefix + "ffn.fc1", Checkpoint::kAny, 1, width_);
      block.contract =
          checkpoint.convolution(prefix + "ffn.fc2", width_, 1, checkpoint.count_of(block.expand));
      block.mlp_norm = checkpoint.norm(prefix + "norm2", width_);
    }
  }

  Level read_level(Checkpoint& checkpoint, int index) const {
    const std::string stage = fmt::format("encoder_layer{}.", index + 1);
    Level level{.blocks = read_stage(checkpoint, stage)};
    if (index > 0) {
      level.projection =
          checkpoint.convolution(stage + "across_cascade_proj", width_, 1, (index + 1) * width_);
    }
    if (index + 1 < kLevels) {
      level.down_norm = checkpoint.norm(stage + "downsample.norm", 4 * width_);
      level.reduction = checkpoint.convolution(checkpoint.filters(
          stage + "downsample.reduction", width_, 1, 4 * width_, Checkpoint::Bias::none));
    }
    return level;
  }

  // Each block after the first takes the sum of the input and result of the one before.
  static StageResult run_stage(Composer& composer, const std::vector<Block>& blocks, ValueId x,
                               bool carries) {
    ValueId result = kNoValue;
    for (const Block& block : blocks) {
      result = composer.apply(block, x);
      x = carries || &block != &blocks.back() ? composer.add(result, x) : kNoValue;
    }
    return {result, x};
  }

  // The next level's cascade: this one's, pooled, and then `x` with each 2 x 2 made one token.
  ValueId descend(Composer& composer, const Level& level, ValueId cascade, ValueId x) const {
    GraphBuilder& graph = composer.graph();
    const auto [channels, width, height, one] = graph.layout(cascade).shape;
    const ValueId next = composer.map_like(cascade, channels + width_, 1, 2);
    const auto planes = [&](ValueId map) { return graph.permute(map, {1, 2, 0, 3}); };
    const Window pair{.size = 2, .stride = 2};
    graph.apply_into(planes(composer.channels(next, 0, channels)), Op::pool, {planes(cascade)},
                     Parameters::of(PoolParameters{{pair, pair}, Pooling::maximum}));

    const ValueId pairs = graph.reshape(x, {2 * width_, width / 2, 2, height / 2});
    const ValueId squares = graph.apply_into(composer.map_like(x, 4 * width_, 1, 2), Op::copy,
                                             {graph.permute(pairs, {0, 2, 1, 3})});
    const ValueId reduced =
        composer.apply(level.reduction, composer.apply(level.down_norm, squares));
    graph.apply_into(composer.channels(next, channels, width_), Op::copy, {reduced});
    return next;
  }

  // Writes a + b to `to`, through a pixel shuffle in PyTorch's order if that is a larger map.
  static void add_shuffled(Composer& composer, ValueId a, ValueId b, ValueId to) {
    GraphBuilder& graph = composer.graph();
    const Layout small = graph.layout(a);
    const Layout large = graph.layout(to);
    const int64_t factor = large.shape[1] / small.shape[1];
    if (factor == 1) {
      graph.apply_into(to, Op::add, {a, b});
      return;
    }
    const ValueId sum = composer.add(a, b);
    const Shape shape{large.columns(), factor, small.shape[1], small.shape[2]};
    const auto [element, pixel, row, plane] = large.strides;
    const Layout source{
        Type::f32, shape, {factor * factor * element, element, small.strides[1], small.strides[2]}};
    const Layout target{Type::f32, shape, {element, pixel, factor * pixel, factor * row}};
    for (int64_t line = 0; line < factor; ++line) {
      graph.apply_into(graph.subview(to, line * row, target), Op::copy,
                       {graph.subview(sum, line * factor * element, source)});
    }
  }

  int64_t width_ = 0;
  int scale_ = 1;
  WeightId mean_ = 0;
  Convolution first_{};
  std::array<Level, kLevels> encoders_{};
  Convolution depthwise_{};
  Convolution pointwise_{};
  Norm bottleneck_norm_{};
  std::vector<Block> decoder_;
  Norm norm_{};
  std::vector<Convolution> head_;
};

}  // namespace

std::unique_ptr<Network> read_ngswin(Checkpoint& checkpoint) {
  if (!checkpoint.has_layer("shallow_extract.conv1")) return nullptr;
  return std::make_unique<Ngswin>(checkpoint);
}

}  // namespace outboard::swin
