// The rows of a head's state never meet, so each is followed alone through all the tokens.
#include <algorithm>
#include <cmath>

#include "device/cpu/reference/kernels.h"

namespace outboard::cpu::reference {
namespace {

using Vector = std::vector<double>;

// A vector of the head at this token. One element stands for all.
Vector vector_at(const Tensor& tensor, RowIndex at, size_t size) {
  const std::vector<float> row = read_row(tensor, at);
  Vector vector(row.begin(), row.end());
  vector.resize(size, row[0]);
  return vector;
}

double inner(const Vector& left, const Vector& right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

// Takes one token, whose value for this row is v. Returns y, before its scale.
double advance(const Call& call, Vector& state, RowIndex at, double v) {
  const size_t d = state.size();
  RowIndex key_at = at;
  if (call.op == Op::selective_scan) key_at.i1 /= call.inputs[3].shape[1] / call.inputs[1].shape[1];
  const Vector q = vector_at(call.inputs[1], key_at, d);
  const Vector k = vector_at(call.inputs[2], key_at, d);
  const Vector w = vector_at(call.inputs[4], at, d);
  const Vector extra = call.inputs[5] ? vector_at(call.inputs[5], at, d) : Vector();
  if (call.op == Op::wkv7) {
    const Vector b = vector_at(call.inputs[6], at, d);
    const double recalled = inner(state, extra);
    for (size_t i = 0; i < d; ++i) state[i] = state[i] * w[i] + recalled * b[i] + v * k[i];
  } else if (call.op == Op::delta_rule) {
    for (size_t i = 0; i < d; ++i) state[i] *= std::exp(w[i]);
    const double delta = extra[0] * (v - inner(state, k));
    for (size_t i = 0; i < d; ++i) state[i] += delta * k[i];
  } else if (call.op == Op::selective_scan) {
    const double step = std::max(extra[0], 0.0) + std::log1p(std::exp(-std::abs(extra[0])));
    for (size_t i = 0; i < d; ++i) state[i] = state[i] * std::exp(step * w[i]) + step * v * k[i];
  } else {
    Vector seen = state;
    for (size_t i = 0; i < extra.size(); ++i) seen[i] += v * extra[i] * k[i];
    for (size_t i = 0; i < d; ++i) state[i] = state[i] * w[i] + v * k[i];
    if (!extra.empty()) return inner(seen, q);
  }
  return inner(state, q);
}

}  // namespace

bool recurrence(const Call& call) {
  const auto parameters = call.parameters.as<RecurrenceParameters>();
  const Tensor& v = call.inputs[3];
  const int64_t d = call.inputs[1].columns();
  const int64_t sequences = v.shape[3];
  const Tensor y{Layout::dense(Type::f32, v.shape), call.output.data};
  Tensor before = call.inputs[0];
  Tensor after{Layout::dense(Type::f32, {before.shape[0], before.shape[1], v.shape[1],
                                         sequences * parameters.snapshots}),
               y.data + y.span_bytes()};
  if (call.op == Op::linear_attention) {
    for (Tensor* states : {&before, &after}) {
      std::swap(states->shape[0], states->shape[1]);
      std::swap(states->strides[0], states->strides[1]);
    }
  }
  bool in_range = true;
  for_each_row(Layout{Type::f32, {1, v.shape[0], v.shape[1], sequences}}, [&](RowIndex at) {
    const auto [row, head, sequence] = at;
    const int64_t id = call.op == Op::selective_scan
                           ? load<int32_t>(address_of(call.inputs[6], {sequence}))
                           : sequence;
    in_range = in_range && id >= 0 && id < before.shape[3];
    Vector state(d);
    for (int64_t i = 0; i < d; ++i) state[i] = element(before, {i, row, head, id});
    for (int64_t token = 0; token < v.shape[2]; ++token) {
      const Index place{row, head, token, sequence};
      set_element(
          y, place,
          parameters.scale * advance(call, state, {head, token, sequence}, element(v, place)));
      const int64_t age = v.shape[2] - 1 - token;
      for (int64_t i = 0; age < parameters.snapshots && i < d; ++i)
        set_element(after, {i, row, head, age * sequences + sequence}, state[i]);
    }
  });
  return in_range;
}

}  // namespace outboard::cpu::reference
