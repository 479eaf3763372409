// The layers have the nodes of llama.cpp's rwkv7 graph, in the order in which ggml visits them, so
// that a pattern which fuses one fuses the other. Only the state is loaded and stored differently.
// Activations are [width, tokens * slots].
#include "models/rwkv/forward.h"

#include <optional>

#include "models/rwkv/sparse_attention.h"

namespace outboard::rwkv {
namespace {

constexpr float kNormEpsilon = 1e-5F;
constexpr float kHeadNormEpsilon = 64e-5F;
constexpr float kLengthEpsilon = 1e-12F;
constexpr float kFastestDecay = -0.60653066F;  // -exp(-1/2)

class Forward : Composer {
 public:
  Forward(const Model& model, const Records& records, const AttentionCache& cache, const Pass& pass)
      : model_(model),
        records_(records),
        pass_(pass),
        sizes_(model.sizes()),
        flat_{sizes_.width, pass.tokens * records.slots(), 1, 1},
        by_slot_{sizes_.width, pass.tokens, records.slots(), 1},
        by_head_{sizes_.head_size, sizes_.heads, pass.tokens, records.slots()} {
    if (cache.blocks() > 0) {
      Composer& graph = *this;
      attention_.emplace(graph, cache, pass.attention, pass.tokens, records.slots());
    }
  }

  Graph build() {
    const Checkpoint& weights = model_.checkpoint();
    const ValueId ids =
        view(pass_.ids.buffer, pass_.ids.offset, Layout::dense(Type::i32, {flat_[1], 1, 1, 1}));
    ValueId x = apply(Op::get_rows, {weight(weights.embedding), ids});
    x = layer_norm(x, weights.embedding_norm);
    int64_t block = 0;
    for (const Layer& layer : weights.layers) {
      x = add(time_mix(x, layer.time_mix), x);
      x = add(channel_mix(x, layer.channel_mix, Records::Shift::channel_mix), x);
      if (layer.attention) {
        x = add(attend(x, *layer.attention, block++), x);
        x = add(channel_mix(x, layer.attention->channel_mix, Records::Shift::attention), x);
      }
      ++layer_;
    }
    store_logits(x);
    return finish();
  }

 private:
  enum Mixed : uint8_t { r, w, k, v, a, g };

  template <typename Member>
  ValueId weight(const Member& member) {
    return model_.view(*this, member);
  }
  ValueId project(const Matrix& matrix, ValueId x) { return matmul(weight(matrix), x); }
  ValueId heads(ValueId x) { return reshape(x, by_head_); }
  ValueId last_tokens(ValueId x) { return slice(reshape(x, by_slot_), 1, pass_.tokens - 1, 1); }

  ValueId affine(ValueId x, const Norm& weights) {
    const ValueId scaled = multiply(x, weight(weights.weight));
    return add(scaled, weight(weights.bias));
  }
  ValueId layer_norm(ValueId x, const Norm& weights) {
    return affine(norm(Op::layer_norm, x, kNormEpsilon), weights);
  }

  ValueId low_rank(const LowRank& weights, ValueId x, std::optional<Function> between = {}) {
    x = project(weights.down, x);
    x = project(weights.up, between ? unary(*between, x) : x);
    return weights.bias.empty() ? x : add(x, weight(weights.bias));
  }

  // Each token's u, moved toward the one before by each row of `shares`: [width, rows, 1, mixes].
  // The record then takes the last token's.
  ValueId shifted(ValueId u, const Vector& shares, Records::Shift shift) {
    const ValueId carried = records_.shift(*this, layer_, shift);
    const ValueId current = reshape(u, by_slot_);
    ValueId previous = carried;
    if (const int64_t earlier = pass_.tokens - 1; earlier > 0) {
      previous = temporary(Type::f32, by_slot_);
      store(slice(previous, 1, 0, 1), carried);
      store(slice(previous, 1, 1, earlier), slice(current, 1, 0, earlier));
    }
    ValueId differences = reshape(subtract(previous, current), flat_);
    PadParameters for_each_mix{.border = Border::wrap};
    for_each_mix.axes[3].after = static_cast<int32_t>(std::ssize(shares) / sizes_.width) - 1;
    if (for_each_mix.axes[3].after > 0)
      differences = apply(Op::pad, {differences}, Parameters::of(for_each_mix));
    const ValueId mixes = add(multiply(differences, weight(shares)), u);
    store(carried, last_tokens(u));
    return mixes;
  }

  ValueId time_mix(ValueId x, const TimeMix& mix) {
    const ValueId mixes = shifted(layer_norm(x, mix.norm), mix.shift, Records::Shift::time_mix);
    const auto mixed = [&](Mixed which) { return slice(mixes, 3, which, 1); };

    const ValueId receptance = project(mix.receptance, mixed(r));
    ValueId decay = unary(Function::sigmoid, low_rank(mix.decay, mixed(w), Function::tanh));
    decay = unary(Function::exp, scale(decay, kFastestDecay));
    const ValueId plain_key = project(mix.key, mixed(k));
    const ValueId rate = unary(Function::sigmoid, low_rank(mix.rate, mixed(a)));
    const ValueId share = multiply(plain_key, weight(mix.rate_share));
    const ValueId key = add(plain_key, subtract(multiply(rate, share), share));
    const ValueId value = value_of(mix, mixed(v));
    const ValueId removal =
        norm(Op::l2_norm, heads(multiply(plain_key, weight(mix.removal_scale))), kLengthEpsilon);
    const ValueId negated = unary(Function::negate, removal);
    const ValueId replacement = multiply(removal, heads(rate));

    const ValueId matrices = records_.matrices(*this, layer_);
    const ValueId updated = apply(
        Op::wkv7,
        {matrices, heads(receptance), heads(key), heads(value), heads(decay), negated, replacement},
        Parameters::of(RecurrenceParameters{}));
    store(matrices, reshape(slice(updated, 1, flat_[1], sizes_.head_size * records_.slots()),
                            layout(matrices).shape));

    ValueId y = norm(Op::layer_norm, heads(slice(updated, 1, 0, flat_[1])), kHeadNormEpsilon);
    y = affine(reshape(y, flat_), mix.head_norm);
    const ValueId bonus_weights = reshape(weight(mix.bonus), {by_head_[0], by_head_[1], 1, 1});
    const ValueId bonus =
        reduce(Reduction::sum, multiply(multiply(heads(key), heads(receptance)), bonus_weights));
    y = add(y, reshape(multiply(heads(value), bonus), flat_));
    return project(mix.output, multiply(y, low_rank(mix.gate, mixed(g), Function::sigmoid)));
  }

  // Later layers lean toward the first one's value.
  ValueId value_of(const TimeMix& mix, ValueId mixed) {
    const ValueId value = project(mix.value, mixed);
    if (!mix.value_residual) return first_value_ = value;
    const ValueId difference = subtract(first_value_, value);
    const ValueId share = unary(Function::sigmoid, low_rank(*mix.value_residual, mixed));
    return add(value, multiply(difference, share));
  }

  ValueId channel_mix(ValueId x, const ChannelMix& mix, Records::Shift shift) {
    const ValueId key = project(mix.key, shifted(layer_norm(x, mix.norm), mix.shift, shift));
    return project(mix.value, unary(Function::square, unary(Function::relu, key)));
  }

  ValueId attend(ValueId x, const AttentionBlock& weights, int64_t block) {
    const ValueId u = layer_norm(x, weights.norm);
    const ValueId queries = project(weights.query, u);
    const ValueId keys = project(weights.key, u);
    const ValueId values = project(weights.value, u);
    return project(weights.output, attention_->attend(block, queries, keys, values));
  }

  void store_logits(ValueId x) {
    const Checkpoint& weights = model_.checkpoint();
    const auto head_into = [&](ValueId logits, ValueId rows) {
      const ValueId normal = layer_norm(rows, weights.output_norm);
      apply_into(logits, Op::matmul, {weight(weights.head), normal});
    };
    const ValueId latest = records_.logits(*this);
    if (pass_.all_logits == 0) return head_into(latest, permute(last_tokens(x), {0, 2, 1, 3}));
    const ValueId all = view(pass_.all_logits, 0,
                             Layout::dense(Type::f32, {sizes_.vocabulary, pass_.tokens, 1, 1}));
    head_into(all, x);
    store(latest, slice(all, 1, pass_.tokens - 1, 1));
  }

  const Model& model_;
  const Records& records_;
  const Pass& pass_;
  const Sizes& sizes_;
  Shape flat_;
  Shape by_slot_;
  Shape by_head_;
  std::optional<SparseAttention> attention_;
  int64_t layer_ = 0;
  ValueId first_value_ = kNoValue;
};

}  // namespace

Graph forward_graph(const Model& model, const Records& records, const AttentionCache& cache,
                    const Pass& pass) {
  return Forward(model, records, cache, pass).build();
}

}  // namespace outboard::rwkv
