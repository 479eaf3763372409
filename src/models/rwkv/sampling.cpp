#include "models/rwkv/sampling.h"

#include <algorithm>

namespace outboard::rwkv {
namespace {

// SplitMix64's step.
uint64_t scrambled(uint64_t bits) {
  bits += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// From each row of x [w, slots], the columns that `ids` [n, slots] names.
ValueId gather(Composer& graph, ValueId x, ValueId ids) {
  const Type type = graph.layout(x).type;
  return graph.reshape(graph.apply(Op::get_rows, {graph.as_column(x), ids}, {}, type),
                       graph.layout(ids).shape);
}

ValueId penalised(Composer& graph, const Sampling& sampling, ValueId logits, ValueId counts) {
  const ValueId seen = graph.unary(Function::step, counts);
  logits = graph.subtract(logits, graph.scale(seen, sampling.presence_penalty));
  return graph.subtract(logits, graph.scale(counts, sampling.frequency_penalty));
}

void count_tokens(Composer& graph, const Sampling& sampling, ValueId counts, ValueId tokens) {
  if (sampling.penalty_decay != 1) {
    graph.apply_into(counts, Op::scale, {counts},
                     Parameters::of(ScaleParameters{sampling.penalty_decay}));
  }
  const ValueId raised = graph.scale(gather(graph, counts, tokens), 1, 1);
  graph.apply_into(graph.as_column(counts), Op::set_rows, {graph.as_column(raised), tokens});
}

// The column at which the probabilities' running sum passes the draw. For top-p they are sorted,
// and a column counts while those before it fall short of p.
ValueId drawn_column(Composer& graph, const Sampling& sampling, ValueId scores, ValueId draws) {
  const ValueId shares = graph.apply(Op::softmax, {scores},
                                     Parameters::of(SoftmaxParameters{1 / sampling.temperature}));
  const ValueId sums = graph.apply(Op::running_sum, {shares});
  ValueId counted = sums;
  if (sampling.top_p < 1) {
    const ValueId shortfall = graph.scale(graph.subtract(sums, shares), -1, sampling.top_p);
    counted = graph.multiply(graph.unary(Function::step, shortfall), sums);
  }
  const ValueId target = graph.multiply(graph.reduce(Reduction::maximum, counted), draws);
  const ValueId passed = graph.unary(Function::step, graph.add(graph.scale(sums, -1), target));
  const auto last = static_cast<float>(graph.layout(scores).columns() - 1);
  return graph.converted(graph.clamp(graph.reduce(Reduction::sum, passed), 0, last), Type::i32);
}

ValueId pick(Composer& graph, const Sampling& sampling, ValueId scores, ValueId draws) {
  if (sampling.is_greedy()) return graph.best(scores, 1);
  const int64_t all = graph.layout(scores).columns();
  const int64_t count = sampling.top_k > 0 ? std::min(sampling.top_k, all) : all;
  if (count == all && sampling.top_p >= 1) return drawn_column(graph, sampling, scores, draws);
  const ValueId best = graph.best(scores, count);
  return gather(graph, best, drawn_column(graph, sampling, gather(graph, scores, best), draws));
}

}  // namespace

float draw_for(uint64_t seed, uint64_t position) {
  constexpr int kBits = 23;  // With the half, a float holds them exactly.
  const uint64_t bits = scrambled(scrambled(seed) + position) >> (64 - kBits);
  return (static_cast<float>(bits) + 0.5F) / (1 << kBits);
}

ValueId sample(Composer& graph, const Sampling& sampling, ValueId logits, ValueId counts,
               ValueId draws) {
  if (sampling.vocabulary > 0 && sampling.vocabulary < graph.layout(logits).columns()) {
    logits = graph.slice(logits, 0, 0, sampling.vocabulary);
    counts = graph.slice(counts, 0, 0, sampling.vocabulary);
  }
  if (sampling.presence_penalty == 0 && sampling.frequency_penalty == 0)
    return pick(graph, sampling, logits, draws);
  const ValueId tokens = pick(graph, sampling, penalised(graph, sampling, logits, counts), draws);
  count_tokens(graph, sampling, counts, tokens);
  return tokens;
}

}  // namespace outboard::rwkv
