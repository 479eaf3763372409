#include "models/rwkv/model.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>

#include "base/progress_bar.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "tensor/convert.h"

namespace outboard::rwkv {
namespace {

// One weight, from the host to the device.
struct Transfer {
  const void* member;
  std::string name;
  const std::byte* bytes;
  Layout from;
  Layout to;

  void decode(int64_t row, std::span<float> values) const {
    decode_row(from.type, bytes + from.row_offset(row), values);
  }
};

class TransferList {
 public:
  TransferList(const Checkpoint& checkpoint, Type weights)
      : weights_(weights), width_(checkpoint.sizes.width) {
    // Embeddings are so small that the f16 scales of q8_0 would be subnormal, and a token reads
    // just one row of them.
    add("the embedding", checkpoint.embedding, checkpoint.embedding.type);
    add("the embedding's norm", checkpoint.embedding_norm);
    for (size_t index = 0; index < checkpoint.layers.size(); ++index) {
      const Layer& layer = checkpoint.layers[index];
      const std::string name = fmt::format("layer {}'s ", index);
      add(name + "time mix", layer.time_mix);
      add(name + "channel mix", layer.channel_mix);
      if (layer.attention) add(name + "attention", *layer.attention);
    }
    add("the output's norm", checkpoint.output_norm);
    add("the head", checkpoint.head);
  }

  std::vector<Transfer> transfers;

 private:
  void add(const std::string& name, const Vector& vector) {
    if (vector.empty()) return;
    const Layout layout = Layout::dense(Type::f32, {width_, 1, 1, std::ssize(vector) / width_});
    transfers.push_back({&vector, name, std::as_bytes(std::span(vector)).data(), layout, layout});
  }

  void add(const std::string& name, const Matrix& matrix, Type type) {
    // More bits would bring back nothing that the file's quantising has lost.
    if (weights_ == Type::q8_0 && is_quantised(matrix.type)) type = matrix.type;
    const Shape shape{matrix.shape[1], matrix.shape[0], 1, 1};
    if (shape[0] % type_info(type).block_elements != 0) type = Type::f16;
    transfers.push_back({&matrix, name, matrix.bytes.data(), Layout::dense(matrix.type, shape),
                         Layout::dense(type, shape)});
  }

  void add(const std::string& name, const Matrix& matrix) { add(name, matrix, weights_); }

  void add(const std::string& name, const Norm& norm) {
    add(name, norm.weight);
    add(name, norm.bias);
  }

  // These are small, and an error in the decay builds up from token to token.
  void add(const std::string& name, const LowRank& low_rank) {
    const Type type = weights_ == Type::f32 ? Type::f32 : Type::f16;
    add(name, low_rank.down, type);
    add(name, low_rank.up, type);
    add(name, low_rank.bias);
  }

  void add(const std::string& name, const TimeMix& mix) {
    add(name + " norm", mix.norm);
    add(name + " shift", mix.shift);
    add(name + " receptance", mix.receptance);
    add(name + " key", mix.key);
    add(name + " value", mix.value);
    add(name + " output", mix.output);
    add(name + " decay", mix.decay);
    add(name + " rate", mix.rate);
    add(name + " gate", mix.gate);
    if (mix.value_residual) add(name + " value residual", *mix.value_residual);
    add(name + " k_k", mix.removal_scale);
    add(name + " k_a", mix.rate_share);
    add(name + " r_k", mix.bonus);
    add(name + " head norm", mix.head_norm);
  }

  void add(const std::string& name, const ChannelMix& mix) {
    add(name + " norm", mix.norm);
    add(name + " shift", mix.shift);
    add(name + " key", mix.key);
    add(name + " value", mix.value);
  }

  void add(const std::string& name, const AttentionBlock& block) {
    add(name + " norm", block.norm);
    add(name + " query", block.query);
    add(name + " key", block.key);
    add(name + " value", block.value);
    add(name + " output", block.output);
    add(name + " channel mix", block.channel_mix);
  }

  Type weights_;
  int64_t width_;
};

class Converter {
 public:
  /// Good until the next call.
  std::span<const std::byte> convert(const Transfer& transfer) {
    const auto size = static_cast<size_t>(transfer.to.span_bytes());
    const bool same = transfer.from.type == transfer.to.type;
    if (same && is_quantised(transfer.to.type)) return {transfer.bytes, size};
    if (!same && converted_.size() < size) converted_.resize(size);
    const int64_t columns = transfer.from.columns();
    const int64_t rows = transfer.from.rows();
    const float most = same ? std::numeric_limits<float>::max() : largest_in(transfer.to.type);
    rows_.resize(pool_.threads() * columns);
    std::atomic<float> misfit = 0;
    pool_.for_each(divide_up(rows, kTaskRows), [&](int64_t task, int thread) {
      const std::span values = std::span(rows_).subspan(thread * columns, columns);
      for (int64_t row = task * kTaskRows; row < std::min(rows, (task + 1) * kTaskRows); ++row) {
        transfer.decode(row, values);
        const auto found =
            std::ranges::find_if_not(values, [&](float value) { return std::abs(value) <= most; });
        if (found != values.end()) return misfit.store(*found);
        if (!same) encode_row(transfer.to.type, values, &converted_[transfer.to.row_offset(row)]);
      }
    });
    refuse_misfit(transfer, misfit);
    return {same ? transfer.bytes : converted_.data(), size};
  }

 private:
  static constexpr int64_t kTaskRows = 32;

  static float largest_in(Type type) {
    constexpr float kLargestHalf = 65504;
    if (type == Type::f32) return std::numeric_limits<float>::max();
    return type == Type::q8_0 ? kLargestHalf * 127 : kLargestHalf;
  }

  static void refuse_misfit(const Transfer& transfer, float misfit) {
    require(std::isfinite(misfit), "the model is damaged: {} holds {}", transfer.name,
            std::isnan(misfit) ? "NaN" : "infinity");
    require(misfit == 0, "{} holds {}, which is too large for {}: try --weights f32", transfer.name,
            misfit, type_info(transfer.to.type).name);
  }

  ThreadPool pool_;
  std::vector<float> rows_;  // One for each thread.
  std::vector<std::byte> converted_;
};

}  // namespace

Model::Model(Workspace& workspace, Checkpoint checkpoint, Type weights)
    : workspace_(workspace), checkpoint_(std::move(checkpoint)), weights_(weights) {
  require(weights == Type::q8_0 || weights == Type::f16 || weights == Type::f32,
          "weights are q8_0, f16 or f32, not {}", type_info(weights).name);
  const std::vector<Transfer> transfers = TransferList(checkpoint_, weights).transfers;
  uint64_t bytes = 0;
  for (const Transfer& transfer : transfers) {
    places_.emplace(transfer.member, Place{bytes, transfer.to});
    bytes += round_up<uint64_t>(transfer.to.span_bytes(), kAlignment);
  }
  buffer_ = OwnedBuffer(workspace, bytes);
  Converter converter;
  ProgressBar progress;
  for (const Transfer& transfer : transfers) {
    const uint64_t offset = places_.at(transfer.member).offset;
    progress.show("loading", offset, bytes, format_bytes(offset));
    const std::span<const std::byte> converted = converter.convert(transfer);
    workspace.write_weight(buffer_.part(offset, converted.size()), converted);
  }
  progress.show("loading", bytes, bytes, format_bytes(bytes));
}

int64_t Model::attention_blocks() const {
  return std::ranges::count_if(checkpoint_.layers,
                               [](const Layer& layer) { return layer.attention.has_value(); });
}

ValueId Model::view_of(GraphBuilder& graph, const void* member) const {
  const Place& place = places_.at(member);
  return graph.view(buffer_.id(), place.offset, place.layout);
}

}  // namespace outboard::rwkv
