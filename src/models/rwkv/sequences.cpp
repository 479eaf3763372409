#include "models/rwkv/sequences.h"

#include <algorithm>
#include <cmath>

#include "models/rwkv/sparse_attention.h"
#include "tensor/convert.h"

namespace outboard::rwkv {
namespace {

constexpr int64_t kPromptPass = 512;
// A row of logits is 256 KiB.
constexpr int64_t kPassWithLogits = 64;

// Its index, or the size.
int64_t first_not_finite(std::span<const float> values) {
  return std::ranges::find_if_not(values, [](float value) { return std::isfinite(value); }) -
         values.begin();
}

std::vector<std::byte> converted_cache(const State& state, Type type) {
  std::vector<float> values(state.cache.size() / type_info(state.cache_type).block_bytes);
  decode_row(state.cache_type, state.cache.data(), values);
  std::vector<std::byte> bytes(values.size() * type_info(type).block_bytes);
  encode_row(type, values, bytes.data());
  return bytes;
}

}  // namespace

Sequences::Sequences(const Model& model, const AttentionSettings& settings, int64_t slots)
    : model_(model),
      workspace_(model.workspace()),
      pass_tokens_(std::max(kPromptPass, slots)),
      records_(model, slots),
      cache_(model, settings, slots, pass_tokens_),
      positions_(slots),
      exchange_(workspace_, log_offset() + kLoggedSteps * slots * sizeof(float)),
      forward_plans_(workspace_),
      mean_plans_(workspace_),
      sampling_plans_(workspace_) {}

void Sequences::feed(std::span<const int32_t> tokens, const LogitSink& sink) {
  require(slots() == 1, "a prompt goes to a lone slot");
  const int64_t vocabulary = model_.sizes().vocabulary;
  for (const int32_t id : tokens) {
    require(id >= 0 && id < vocabulary, "the prompt has token {}, and the model only 0 to {}", id,
            vocabulary - 1);
  }
  if (tokens.empty()) return;
  workspace_.fill(records_.counts(0), 0);
  if (sink && !all_logits_)
    all_logits_ = OwnedBuffer(workspace_, kPassWithLogits * vocabulary * sizeof(float));
  std::vector<float> logits;
  while (!tokens.empty()) {
    const int64_t count =
        std::min({std::ssize(tokens), sink ? kPassWithLogits : kPromptPass, cache_.longest_pass()});
    exchange_.write(0, tokens.first(count));
    tokens = tokens.subspan(count);
    forward(count, sink ? all_logits_.id() : 0);
    if (!sink) continue;
    logits.resize(count * vocabulary);
    read_now(all_logits_.part(0, logits.size() * sizeof(float)),
             std::as_writable_bytes(std::span(logits)));
    sink(logits);
    const int64_t sound_rows = first_not_finite(logits) / vocabulary;
    if (sound_rows < count) fail_on_logits(0, position() - count + sound_rows + 1);
  }
}

void Sequences::forward(int64_t tokens, BufferId all_logits) {
  const Pass pass{tokens, exchange_.part(0, row_offset()), all_logits, cache_.begin_pass(tokens)};
  const int64_t chunks = pass.attention.chunks;
  if (cache_.take_stale_means(pass.attention))
    mean_plans_.run({cache_.buffer(), chunks}, [&] { return chunk_means_graph(cache_, chunks); });
  forward_plans_.run({cache_.buffer(), tokens, all_logits, pass.attention},
                     [&] { return forward_graph(model_, records_, cache_, pass); });
  cache_.end_pass(tokens, pass.attention);
  for (uint64_t& position : positions_) position += tokens;
}

void Sequences::step(const Sampling& sampling, std::span<const uint64_t> seeds, int row) {
  std::vector<int32_t> words{row};
  for (int64_t slot = 0; slot < slots(); ++slot)
    words.push_back(reinterpret_bits<int32_t>(draw_for(seeds[slot], positions_[slot])));
  exchange_.write<int32_t>(row_offset(), words);
  sampling_plans_.run(sampling, [&] { return sampling_graph(sampling); });
  forward(1);
}

Graph Sequences::sampling_graph(const Sampling& sampling) const {
  Composer graph;
  const auto exchanged = [&](uint64_t offset, Type type, int64_t columns, int64_t rows) {
    return graph.view(exchange_.id(), offset, Layout::dense(type, {columns, rows, 1, 1}));
  };
  const ValueId logits = records_.logits(graph);
  const ValueId counts = records_.counts(graph);
  const ValueId draws = exchanged(draws_offset(), Type::f32, 1, slots());
  const ValueId tokens = sample(graph, sampling, logits, counts, draws);
  graph.store(exchanged(0, Type::i32, 1, slots()), tokens);

  const ValueId zero_or_nan = graph.scale(graph.reduce(Reduction::mean, logits), 0);
  const ValueId notes = graph.add(zero_or_nan, graph.converted(tokens, Type::f32));
  const ValueId row = exchanged(row_offset(), Type::i32, 1, 1);
  graph.apply_into(exchanged(log_offset(), Type::f32, slots(), kLoggedSteps), Op::set_rows,
                   {graph.reshape(notes, {slots(), 1, 1, 1}), row});
  return graph.finish();
}

Region Sequences::log(int rows) const {
  return exchange_.part(log_offset(), rows * slots() * sizeof(float));
}

std::vector<float> Sequences::read_sound_record(int64_t slot) {
  std::vector<float> record = read_record(slot);
  if (first_not_finite(record) < records_.floats()) fail_on_logits(slot, positions_[slot]);
  return record;
}

void Sequences::fail_on_logits(int64_t slot, uint64_t position) {
  const int64_t index = first_not_finite(read_record(slot));
  std::string cause = "the last layer's output or the head";
  if (index < records_.logits_index())
    cause = fmt::format("layer {} or its input", index / records_.layer_floats());
  fail(ErrorCode::unsupported,
       "the logits after token {} are NaN or infinite, and it starts in {}: the model's weights "
       "are damaged, or its numbers overflow{}",
       position, cause, model_.cache_type() == Type::f32 ? "" : " (try --weights f32)");
}

void Sequences::reset(int64_t slot) {
  workspace_.fill(records_.record(slot), 0);
  cache_.resize(slot, 0);
  positions_[slot] = 0;
}

void Sequences::assign(int64_t slot, const Sequences& from) {
  cache_.resize(slot, from.cache_.entries(0));
  const std::vector<Region> sources = from.cache_.regions(0);
  const std::vector<Region> targets = cache_.regions(slot);
  for (size_t i = 0; i < sources.size(); ++i) workspace_.copy(targets[i], sources[i]);
  workspace_.copy(records_.record(slot), from.records_.record(0));
  positions_[slot] = from.position();
}

State Sequences::save(int64_t slot) {
  State state{positions_[slot], cache_.entries(slot), model_.cache_type(), read_sound_record(slot)};
  const std::vector<Region> regions = cache_.regions(slot);
  if (!regions.empty()) state.cache.resize(regions.size() * regions[0].bytes);
  std::span<std::byte> rest = state.cache;
  for (const Region& region : regions) {
    read_now(region, rest.first(region.bytes));
    rest = rest.subspan(region.bytes);
  }
  return state;
}

void Sequences::load(const State& state, int64_t slot) {
  const Type type = model_.cache_type();
  require(std::ssize(state.record) == records_.floats() && is_float(state.cache_type) &&
              state.entries >= 0 && state.entries <= kMostEntries &&
              std::ssize(state.cache) == 2 * cache_.blocks() * state.entries *
                                             model_.sizes().width *
                                             type_info(state.cache_type).block_bytes,
          "the state does not have this model's sizes");
  cache_.resize(slot, state.entries);
  std::vector<std::byte> converted;
  if (state.cache_type != type) converted = converted_cache(state, type);
  std::span<const std::byte> rest = state.cache_type == type ? state.cache : converted;
  for (const Region& region : cache_.regions(slot)) {
    workspace_.write(region, rest.first(region.bytes));
    rest = rest.subspan(region.bytes);
  }
  workspace_.write(records_.record(slot), std::as_bytes(std::span(state.record)));
  positions_[slot] = state.position;
}

void Sequences::set(Mark& mark) {
  if (!mark.records) mark.records = OwnedBuffer(workspace_, records_.whole().bytes);
  workspace_.copy(mark.records.whole(), records_.whole());
  mark.positions = positions_;
  mark.entries.clear();
  for (int64_t slot = 0; slot < slots(); ++slot) mark.entries.push_back(cache_.entries(slot));
}

void Sequences::return_to(const Mark& mark) {
  workspace_.copy(records_.whole(), mark.records.whole());
  positions_ = mark.positions;
  for (int64_t slot = 0; slot < slots(); ++slot) cache_.resize(slot, mark.entries[slot]);
}

void Sequences::read_now(Region from, std::span<std::byte> bytes) {
  workspace_.read(from, bytes);
  workspace_.finish();
}

std::vector<float> Sequences::read_record(int64_t slot) {
  std::vector<float> record(records_.floats());
  read_now(records_.record(slot), std::as_writable_bytes(std::span(record)));
  return record;
}

}  // namespace outboard::rwkv
