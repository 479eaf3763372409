#include "models/rwkv/sparse_attention.h"

#include <cmath>
#include <limits>

namespace outboard::rwkv {
namespace {

constexpr int64_t kAttentionHead = AttentionBlock::kHeadSize;

// [width, rows, slots] as [head size, rows, heads, slots].
ValueId by_head(Composer& graph, ValueId x) {
  const Layout whole = graph.layout(x);
  const auto& [element, row, slot, unused] = whole.strides;
  return graph.subview(
      x, 0,
      {whole.type,
       {kAttentionHead, whole.shape[1], whole.shape[0] / kAttentionHead, whole.shape[2]},
       {element, row, kAttentionHead * element, slot}});
}

// From keys [width, capacity, slots] into means [width, chunks, slots].
void average_chunks(Composer& graph, ValueId means, ValueId keys, int64_t chunk_size) {
  const Shape shape = graph.layout(means).shape;
  const Layout table = graph.layout(keys);
  const auto& [element, row, slot, unused] = table.strides;
  const ValueId chunks = graph.subview(keys, 0,
                                       {table.type,
                                        {chunk_size, shape[0], shape[1], shape[2]},
                                        {row, element, chunk_size * row, slot}});
  graph.apply_into(graph.as_column(means), Op::reduce, {chunks},
                   Parameters::of(ReduceParameters{Reduction::mean}));
}

}  // namespace

SparseAttention::SparseAttention(Composer& graph, const AttentionCache& cache,
                                 const AttentionShape& shape, int64_t tokens, int64_t slots)
    : graph_(graph),
      cache_(cache),
      shape_(shape),
      tokens_(tokens),
      slots_(slots),
      cells_(shape.chunks * cache.settings().chunk_size),
      positions_(cache.positions(graph, tokens)) {
  const ValueId own_cells =
      graph.reshape(graph.converted(positions_, Type::f32), {1, tokens, 1, slots});
  const ValueId ages = graph.add(graph.filled({cells_, tokens, 1, slots}, 0, -1), own_cells);
  // What lies ahead overflows to minus infinity.
  causal_mask_ =
      graph.scale(graph.clamp(ages, -1, 0), std::numeric_limits<float>::max(), 0, Type::f16);
}

ValueId SparseAttention::attend(int64_t block, ValueId queries, ValueId keys, ValueId values) {
  const int64_t width = graph_.layout(queries).columns();
  const Shape by_slot{width, tokens_, slots_, 1};
  queries = graph_.reshape(queries, by_slot);
  for (const int64_t slot : shape_.shrinking)
    shrink(block, slot, graph_.slice(queries, 2, slot, 1));

  const ValueId ids = graph_.reshape(positions_, {tokens_, slots_, 1, 1});
  const auto append = [&](ValueId table, ValueId rows) {
    table = graph_.slice(table, 1, 0, cells_);
    graph_.apply_into(table, Op::set_rows, {graph_.reshape(rows, by_slot), ids});
    return by_head(graph_, table);
  };
  keys = append(cache_.keys(graph_, block), keys);
  values = append(cache_.values(graph_, block), values);
  const ValueId mask =
      cache_.chooses_among(shape_.chunks) ? chosen_mask(block, queries) : causal_mask_;
  const SoftmaxParameters softmax{1 / std::sqrt(static_cast<float>(kAttentionHead))};
  const ValueId result = graph_.apply(Op::attention, {by_head(graph_, queries), keys, values, mask},
                                      Parameters::of(softmax));
  return graph_.reshape(result, {width, tokens_ * slots_, 1, 1});
}

// Each head keeps the older entries that best match this query, best first, and then the window.
void SparseAttention::shrink(int64_t block, int64_t slot, ValueId query) {
  const AttentionSettings& settings = cache_.settings();
  const int64_t older = settings.limit + 1 - settings.window;
  const int64_t kept = settings.shrunk - settings.window;
  const auto rows = [&](ValueId table, int64_t first, int64_t count) {
    return by_head(graph_, graph_.slice(table, 1, first, count));
  };
  const ValueId keys = graph_.slice(cache_.keys(graph_, block), 2, slot, 1);
  const ValueId values = graph_.slice(cache_.values(graph_, block), 2, slot, 1);
  const ValueId scores = graph_.matmul(rows(keys, 0, older), by_head(graph_, query));
  const int64_t heads = graph_.layout(scores).shape[2];
  const ValueId best = graph_.reshape(graph_.best(scores, kept), {kept, heads, 1, 1});
  for (const ValueId table : {keys, values}) {
    const Type type = graph_.layout(table).type;
    const ValueId survivors = graph_.apply(Op::get_rows, {rows(table, 0, older), best}, {}, type);
    if (kept > 0) graph_.store(rows(table, 0, kept), survivors);
    if (settings.window > 0)
      graph_.store(rows(table, kept, settings.window), rows(table, older, settings.window));
  }
  if (!cache_.chooses_among(shape_.chunks)) return;
  const ValueId means = graph_.slice(cache_.means(graph_, block, shape_.chunks), 2, slot, 1);
  average_chunks(graph_, means, keys, settings.chunk_size);
}

// The bias makes the tail one more chosen chunk. If too few are complete, the choice falls on some
// that lie ahead, which the causal mask hides.
ValueId SparseAttention::chosen_mask(int64_t block, ValueId queries) {
  const int64_t chunks = shape_.chunks;
  const int64_t count = cache_.settings().chosen_chunks + 1;
  const ValueId matches = graph_.matmul(cache_.means(graph_, block, chunks), queries);
  const ValueId chosen = graph_.best(graph_.add(matches, cache_.chunk_bias(graph_, chunks)), count);
  const ValueId open =
      graph_.filled({1, chunks, tokens_, slots_}, -std::numeric_limits<float>::infinity());
  graph_.apply_into(open, Op::set_rows, {graph_.filled({1, count, tokens_, slots_}, 0), chosen});
  const ValueId by_chunk = graph_.reshape(causal_mask_, {cells_ / chunks, chunks, tokens_, slots_});
  return graph_.reshape(graph_.apply(Op::add, {by_chunk, open}, {}, Type::f16),
                        {cells_, tokens_, 1, slots_});
}

Graph chunk_means_graph(const AttentionCache& cache, int64_t chunks) {
  Composer graph;
  for (int64_t block = 0; block < cache.blocks(); ++block) {
    const ValueId means = cache.means(graph, block, chunks);
    average_chunks(graph, means, cache.keys(graph, block), cache.settings().chunk_size);
  }
  return graph.finish();
}

}  // namespace outboard::rwkv
