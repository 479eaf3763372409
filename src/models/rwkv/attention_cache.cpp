#include "models/rwkv/attention_cache.h"

#include <algorithm>
#include <bit>
#include <limits>

namespace outboard::rwkv {

void AttentionSettings::check() const {
  require(chunk_size > 0 && chosen_chunks >= 0 && window >= 0 && limit >= 0 &&
              std::max({chunk_size, chosen_chunks, limit}) < kMostEntries,
          "a chunk has at least one entry, and attention's settings lie below {}", kMostEntries);
  require(limit == 0 || (window <= shrunk && shrunk <= limit),
          "the window ({}) must fit in the shrunk cache ({}), and that within the limit ({})",
          window, shrunk, limit);
}

AttentionCache::AttentionCache(const Model& model, const AttentionSettings& settings, int64_t slots,
                               int64_t most_tokens)
    : model_(model),
      settings_(settings),
      blocks_(model.attention_blocks()),
      most_tokens_(most_tokens),
      entry_bytes_(model.sizes().width * type_info(model.cache_type()).block_bytes),
      entries_(slots) {
  settings.check();
}

int64_t AttentionCache::tokens_before_shrinking() const {
  if (blocks_ == 0 || settings_.limit == 0) return INT64_MAX;
  return settings_.limit + 1 - std::ranges::max(entries_);
}

int64_t AttentionCache::longest_pass() const {
  if (blocks_ == 0) return INT64_MAX;
  int64_t tokens = std::max<int64_t>(tokens_before_shrinking(), 1);
  for (const int64_t entries : entries_)
    tokens = std::min(tokens, settings_.chunk_size - entries % settings_.chunk_size);
  return tokens;
}

AttentionShape AttentionCache::begin_pass(int64_t tokens) {
  AttentionShape shape;
  if (blocks_ == 0) return shape;
  std::vector<int64_t> firsts = entries_;
  std::vector<int32_t> positions;
  for (int64_t slot = 0; slot < slots(); ++slot) {
    if (is_due(entries_[slot])) {
      shape.shrinking.push_back(slot);
      firsts[slot] = settings_.shrunk;
    }
    for (int64_t token = 0; token < tokens; ++token)
      positions.push_back(static_cast<int32_t>(firsts[slot] + token));
  }
  shape.chunks = chunks_for(std::ranges::max(firsts) + tokens);
  reserve(shape.chunks);
  buffer_.write<int32_t>(positions_offset(), positions);
  if (!chooses_among(shape.chunks)) return shape;

  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::vector<float> bias;
  for (const int64_t first : firsts) {
    const int64_t complete = first / settings_.chunk_size;
    bias.insert(bias.end(), complete, 0);
    bias.push_back(kInfinity);
    bias.insert(bias.end(), shape.chunks - complete - 1, -kInfinity);
  }
  buffer_.write<float>(bias_offset(), bias);
  return shape;
}

bool AttentionCache::take_stale_means(const AttentionShape& shape) {
  return chooses_among(shape.chunks) && std::exchange(stale_means_, false);
}

void AttentionCache::end_pass(int64_t tokens, const AttentionShape& shape) {
  if (blocks_ == 0) return;
  for (const int64_t slot : shape.shrinking) entries_[slot] = settings_.shrunk;
  for (int64_t& entries : entries_) {
    entries += tokens;
    stale_means_ |= entries % settings_.chunk_size == 0;
  }
  stale_means_ |= !shape.shrinking.empty() && !chooses_among(shape.chunks);
}

void AttentionCache::resize(int64_t slot, int64_t entries) {
  if (blocks_ == 0) return;
  require(!is_due(entries - 1),
          "{} cached tokens are more than the limit of {} allows (--kv-limit)", entries,
          settings_.limit);
  reserve(chunks_for(entries));
  entries_[slot] = entries;
  stale_means_ |= entries >= settings_.chunk_size;
}

std::vector<Region> AttentionCache::regions(int64_t slot) const {
  std::vector<Region> regions;
  for (int64_t table = 0; entries_[slot] > 0 && table < 2 * blocks_; ++table) {
    regions.push_back(buffer_.part((table * slots() + slot) * slot_bytes(capacity_),
                                   entries_[slot] * entry_bytes_));
  }
  return regions;
}

int64_t AttentionCache::chunks_for(int64_t entries) const {
  require(entries <= kMostEntries, "a cache without a limit holds at most {} tokens", kMostEntries);
  const auto doubled =
      static_cast<int64_t>(std::bit_ceil<uint64_t>(divide_up(entries, settings_.chunk_size)));
  if (settings_.limit == 0) return doubled;
  return std::min(doubled, divide_up(settings_.limit + 1, settings_.chunk_size));
}

void AttentionCache::reserve(int64_t chunks) {
  if (chunks <= capacity_) return;
  AttentionCache larger(model_, settings_, slots(), most_tokens_);
  larger.entries_ = entries_;
  larger.capacity_ = chunks;
  Workspace& workspace = model_.workspace();
  larger.buffer_ = OwnedBuffer(workspace, larger.bias_offset() + chunks * slots() * sizeof(float));
  for (int64_t slot = 0; slot < slots(); ++slot) {
    const std::vector<Region> from = regions(slot);
    const std::vector<Region> to = larger.regions(slot);
    for (size_t i = 0; i < from.size(); ++i) workspace.copy(to[i], from[i]);
  }
  buffer_ = std::move(larger.buffer_);
  capacity_ = chunks;
  stale_means_ = true;
}

uint64_t AttentionCache::means_offset(int64_t block) const {
  return 2 * blocks_ * slots() * slot_bytes(capacity_) +
         block * slots() * capacity_ * model_.sizes().width * sizeof(float);
}

ValueId AttentionCache::table(GraphBuilder& graph, int64_t index) const {
  const Shape shape{model_.sizes().width, capacity_ * settings_.chunk_size, slots(), 1};
  return graph.view(buffer(), index * slots() * slot_bytes(capacity_),
                    Layout::dense(model_.cache_type(), shape));
}

ValueId AttentionCache::means(GraphBuilder& graph, int64_t block, int64_t chunks) const {
  Layout layout = Layout::dense(Type::f32, {model_.sizes().width, capacity_, slots(), 1});
  layout.shape[1] = chunks;
  return graph.view(buffer(), means_offset(block), layout);
}

ValueId AttentionCache::positions(GraphBuilder& graph, int64_t tokens) const {
  return graph.view(buffer(), positions_offset(),
                    Layout::dense(Type::i32, {tokens, 1, slots(), 1}));
}

ValueId AttentionCache::chunk_bias(GraphBuilder& graph, int64_t chunks) const {
  return graph.view(buffer(), bias_offset(), Layout::dense(Type::f32, {chunks, 1, slots(), 1}));
}

}  // namespace outboard::rwkv
