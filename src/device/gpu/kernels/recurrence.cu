// The rows of a state never meet. A group of lanes keeps one of them in registers through all the
// tokens, and fetches each token's vectors while it works on those before.
#include "device/gpu/kernels/elements.cuh"
#include "device/gpu/kernels/groups.cuh"
#include "device/gpu/kernels/recurrence.h"
#include "device/shared/recurrence.h"
#include "graph/scalar_math.h"

namespace outboard::gpu {
namespace {

constexpr int kThreads = 128;
constexpr int kOwn = kMaxStateColumns / kTeamWidth;

struct RecurrenceArguments : Recurrence {
  int lanes;
  bool wide_vectors;  // They can be read four elements at a time,
  bool wide_states;   // and so can these.
};

// One lane's elements of a vector. Those past its end are zero.
struct Share {
  float at[kOwn];
};

// A lane has runs of four elements, and the lanes of a group have neighbouring runs.
class Lane {
 public:
  OUTBOARD_DEVICE Lane(int lanes, int columns) : lanes_(lanes), columns_(columns) {}

  OUTBOARD_DEVICE Share read(const std::byte* vector, bool wide,
                             int64_t stride = sizeof(float)) const {
    Share share{};
#pragma unroll
    for (int i = 0; i < kOwn; i += 4) {
      if (wide) {
        const float4 four = column_of(i) < columns_
                                ? load<float4>(vector + column_of(i) * sizeof(float))
                                : float4{};
        share.at[i] = four.x;
        share.at[i + 1] = four.y;
        share.at[i + 2] = four.z;
        share.at[i + 3] = four.w;
        continue;
      }
#pragma unroll
      for (int j = i; j < i + 4; ++j) {
        if (column_of(j) < columns_) share.at[j] = load<float>(vector + column_of(j) * stride);
      }
    }
    return share;
  }

  OUTBOARD_DEVICE void write(std::byte* vector, const Share& share, bool wide,
                             int64_t stride) const {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      if (column_of(i) >= columns_) continue;
      if (!wide) {
        store(vector + column_of(i) * stride, share.at[i]);
      } else if (i % 4 == 0) {
        store(vector + column_of(i) * sizeof(float),
              float4{share.at[i], share.at[i | 1], share.at[i | 2], share.at[i | 3]});
      }
    }
  }

  OUTBOARD_DEVICE float dot(const Share& left, const Share& right) const {
    float sums[2] = {};
#pragma unroll
    for (int i = 0; i < kOwn; ++i) sums[i % 2] = fmaf(left.at[i], right.at[i], sums[i % 2]);
    return reduce_group(sums[0] + sums[1], Sum{}, lanes_);
  }

 private:
  OUTBOARD_DEVICE int column_of(int i) const {
    return (group_lane(lanes_) + i / 4 * lanes_) * 4 + i % 4;
  }

  int lanes_;
  int columns_;
};

struct Token {
  Share q;
  Share k;
  Share decay;  // Only the first, if the input has one column.
  Share extra;  // Only the first of beta and dt.
  Share last;
  float v;
};

// Walks one head's inputs from token to token.
template <Op kOp>
class Reader {
 public:
  static constexpr bool kExtraIsVector = kOp == Op::linear_attention || kOp == Op::wkv7;

  OUTBOARD_DEVICE Reader(const RecurrenceArguments& args, int row, int head, int sequence)
      : q_(args.q.row(args.key_head(head), 0, sequence)),
        k_(args.k.row(args.key_head(head), 0, sequence)),
        v_(args.v.row(head, 0, sequence) + row * sizeof(float)),
        decay_(args.decay.row(head, 0, sequence)),
        extra_(args.extra.row(head, 0, sequence)),
        last_(kOp == Op::wkv7 ? args.last.row(head, 0, sequence) : nullptr) {}

  OUTBOARD_DEVICE Token next(const RecurrenceArguments& args, const Lane& lane) {
    const auto vector = [&](const std::byte* address) {
      return lane.read(address, args.wide_vectors);
    };
    Token token{vector(q_), vector(k_)};
    token.v = load<float>(v_);
    token.decay =
        kExtraIsVector || args.decay.columns() > 1 ? vector(decay_) : Share{load<float>(decay_)};
    if (kOp != Op::linear_attention || args.extra)
      token.extra = kExtraIsVector ? vector(extra_) : Share{load<float>(extra_)};
    if (kOp == Op::wkv7) token.last = vector(last_);
    q_ += args.q.strides[2];
    k_ += args.k.strides[2];
    v_ += args.v.strides[2];
    decay_ += args.decay.strides[2];
    extra_ += args.extra.strides[2];
    if (kOp == Op::wkv7) last_ += args.last.strides[2];
    return token;
  }

 private:
  const std::byte* q_;
  const std::byte* k_;
  const std::byte* v_;
  const std::byte* decay_;
  const std::byte* extra_;
  const std::byte* last_;
};

OUTBOARD_DEVICE void decay_by(Share& state, const Share& logarithms, float time, bool all_alike) {
  if (all_alike) {
    const float factor = expf(time * logarithms.at[0]);
#pragma unroll
    for (int i = 0; i < kOwn; ++i) state.at[i] *= factor;
    return;
  }
#pragma unroll
  for (int i = 0; i < kOwn; ++i) state.at[i] *= expf(time * logarithms.at[i]);
}

OUTBOARD_DEVICE void add_multiple(Share& state, float factor, const Share& vector) {
#pragma unroll
  for (int i = 0; i < kOwn; ++i) state.at[i] = fmaf(factor, vector.at[i], state.at[i]);
}

OUTBOARD_DEVICE Share product(Share left, const Share& right) {
#pragma unroll
  for (int i = 0; i < kOwn; ++i) left.at[i] *= right.at[i];
  return left;
}

// Returns y, before its scale.
template <Op kOp>
OUTBOARD_DEVICE float advance(const RecurrenceArguments& args, const Lane& lane, const Token& token,
                              Share& state) {
  if constexpr (kOp == Op::linear_attention) {
    Share seen = state;
    add_multiple(seen, token.v, product(token.extra, token.k));
    state = product(state, token.decay);
    add_multiple(state, token.v, token.k);
    if (args.extra) return lane.dot(seen, token.q);
  } else if constexpr (kOp == Op::wkv7) {
    const float recalled = lane.dot(state, token.extra);
    state = product(state, token.decay);
    add_multiple(state, token.v, token.k);
    add_multiple(state, recalled, token.last);
  } else if constexpr (kOp == Op::delta_rule) {
    decay_by(state, token.decay, 1, args.decay.columns() == 1);
    add_multiple(state, token.extra.at[0] * (token.v - lane.dot(state, token.k)), token.k);
  } else {
    const float time = softplus(token.extra.at[0]);
    decay_by(state, token.decay, time, args.decay.columns() == 1);
    add_multiple(state, time * token.v, token.k);
  }
  return lane.dot(state, token.q);
}

template <Op kOp>
__global__ void __launch_bounds__(kThreads)
    recur(OUTBOARD_ARGUMENTS RecurrenceArguments args, Context context) {
  begin_kernel(context);
  const Lane lane(args.lanes, static_cast<int>(args.k.columns()));
  const Shape& shape = args.v.shape;
  for_each_group(shape[0] * shape[1] * shape[3], args.lanes, [&](int64_t item, bool real) {
    const auto [row, head, sequence] =
        split_row({1, shape[0], shape[1], shape[3]}, static_cast<int>(item));
    Reader<kOp> reader(args, row, head, sequence);
    Token token = reader.next(args, lane);
    const int start = args.first_state(sequence);
    if (start < 0) *context.index_fault = 1;
    Share state{};
    if (start >= 0)
      state =
          lane.read(args.before.row(row, head, start), args.wide_states, args.before.strides[0]);
    std::byte* y = args.y.row(head, 0, sequence) + row * sizeof(float);
    for (auto age = static_cast<int>(shape[2] - 1); age >= 0; --age, y += args.y.strides[2]) {
      const Token current = token;
      if (age > 0) token = reader.next(args, lane);
      const float result = advance<kOp>(args, lane, current, state);
      if (real && group_lane(args.lanes) == 0) store(y, result * args.parameters.scale);
      if (real && age < args.parameters.snapshots)
        lane.write(args.after.row(row, head, age * shape[3] + sequence), state, args.wide_states,
                   args.after.strides[0]);
    }
  });
}

}  // namespace

void add_recurrence(Launches& launches, const Call& call) {
  RecurrenceArguments args{recurrence_of(call)};
  const int64_t columns = args.k.columns();
  const auto is_wide = [&](const Tensor& tensor) {
    return columns % 4 == 0 &&
           (tensor.columns() != columns || tensor.type != Type::f32 || tensor.has_aligned_rows(16));
  };
  args.lanes = group_for(divide_up(columns, kOwn));
  args.wide_vectors =
      std::ranges::all_of(std::array{args.q, args.k, args.decay, args.extra, args.last}, is_wide);
  args.wide_states = is_wide(args.before) && is_wide(args.after);
  auto* kernel = recur<Op::linear_attention>;
  if (call.op == Op::wkv7) kernel = recur<Op::wkv7>;
  if (call.op == Op::delta_rule) kernel = recur<Op::delta_rule>;
  if (call.op == Op::selective_scan) kernel = recur<Op::selective_scan>;
  launches.add(
      op_info(call.op).name.data(), kernel,
      strided_geometry(args.v.elements() / args.v.shape[2], kThreads / args.lanes, kThreads), args);
}

}  // namespace outboard::gpu
