// A layer norm whose rows are mixed, in up to six ways, with those of the tokens before them.
#include "device/gpu/kernels/time_mix.h"
#include "device/gpu/lowering/traced.h"

namespace outboard::gpu {
namespace {

// `first` is the member that reads what precedes the first token.
enum class ShiftPart : uint8_t { other, norm, gain, bias, first, shares, mixes, keep };

class ShiftTracer {
 public:
  explicit ShiftTracer(Trace& trace) : trace_(trace), graph_(trace.graph()) {}

  void run() {
    if (!take_norm()) return;
    const Link difference = take_difference();
    if (!difference || !take_mixes(difference)) return;
    trace_.must_store();
    trace_.may_end();
    const Link last = tokens_of(normal_, tokens_ - 1, 1);
    if (!trace_.take(ShiftPart::keep, Op::copy, {last},
                     [&](const Node& node) { return is_carried(graph_.output(node)); })) {
      return;
    }
    trace_.may_replace(*first_);
    trace_.may_end();
  }

 private:
  bool take_norm() {
    normal_ = trace_.take(ShiftPart::norm, Op::layer_norm, {}, [&](const Node& node) {
      const Value& x = graph_.input(node, 0);
      return is_wide_and_dense(x) && x.layout.columns() % 4 == 0;
    });
    if (!normal_) return false;
    columns_ = normal_.layout().columns();
    rows_ = normal_.layout().rows();
    const auto has_vector = [&](const Node& node) {
      return is_per_channel(graph_.input(node, 1), normal_.layout(), columns_) &&
             has_wide_rows(graph_.output(node));
    };
    normal_ = trace_.take(ShiftPart::gain, Op::multiply, {normal_}, has_vector);
    if (normal_) normal_ = trace_.take(ShiftPart::bias, Op::add, {normal_}, has_vector);
    if (normal_) trace_.may_store();
    return static_cast<bool>(normal_);
  }

  // The rows before are either joined from two copies, or each sequence has just one token.
  Link take_difference() {
    const auto is_alike = [&](const Node& node) {
      const Layout& own = graph_.input(node, 1).layout;
      return own.columns() == columns_ && graph_.input(node, 0).layout.shape == own.shape;
    };
    const Node* subtraction = trace_.find(Op::subtract, {{}, normal_.in_any_shape()}, is_alike);
    if (subtraction == nullptr) return {};
    Link previous{nullptr, graph_.input(*subtraction, 0)};
    const Link joined = take_joining(previous, *subtraction);
    if (first_ != nullptr && !joined) return {};
    if (first_ == nullptr) {
      tokens_ = 1;
      first_ = subtraction;
      if (!is_carried(graph_.input(*subtraction, 0))) return {};
    }
    previous.node = joined.node;
    return trace_.take(joined ? ShiftPart::other : ShiftPart::first, Op::subtract,
                       {previous, normal_.in_any_shape()}, is_alike);
  }

  // Returns the last copy.
  Link take_joining(const Link& previous, const Node& subtraction) {
    if (!is_dense_f32(previous.layout())) return {};
    const auto writes = [&](const Node& node, int64_t first, int64_t count) {
      return &node < &subtraction &&
             same_view(graph_.output(node), tokens_of(previous, first, count).view.value());
    };
    const Link first = trace_.take(ShiftPart::first, Op::copy, {}, [&](const Node& node) {
      const int64_t sequences = graph_.output(node).layout.shape[2];
      if (rows_ % sequences != 0) return false;
      tokens_ = rows_ / sequences;
      return is_carried(graph_.input(node, 0)) && writes(node, 0, 1);
    });
    first_ = first.node;
    if (!first || tokens_ == 1) return first;
    return trace_.take(ShiftPart::other, Op::copy, {tokens_of(normal_, 0, tokens_ - 1)},
                       [&](const Node& node) { return writes(node, 1, tokens_ - 1); });
  }

  bool take_mixes(const Link& difference) {
    const Link repeated =
        trace_.take(ShiftPart::other, Op::pad, {difference.in_any_shape()}, [&](const Node& node) {
          PadParameters repeat{.border = Border::wrap};
          repeat.axes[3].after = node.parameters.as<PadParameters>().axes[3].after;
          const Shape& shape = graph_.input(node, 0).layout.shape;
          return node.parameters == Parameters::of(repeat) && shape[0] == columns_ && shape[3] == 1;
        });
    const Link moves =
        trace_.take(ShiftPart::shares, Op::multiply,
                    {repeated ? repeated : difference.in_any_shape()}, [&](const Node& node) {
                      const Shape& shape = graph_.input(node, 0).layout.shape;
                      const Value& shares = graph_.input(node, 1);
                      return shape[0] == columns_ && shape[1] * shape[2] == rows_ &&
                             shape[3] <= TokenShift::kMaxMixes && is_wide_and_dense(shares) &&
                             shares.layout.shape == Shape{columns_, 1, 1, shape[3]};
                    });
    if (!moves) return false;
    Shape one_mix = moves.layout().shape;
    one_mix[3] = 1;
    return static_cast<bool>(
        trace_.take(ShiftPart::mixes, Op::add, {moves, normal_.as(one_mix)},
                    [&](const Node& node) { return has_wide_rows(graph_.output(node)); }));
  }

  bool is_carried(const Value& value) const {
    return has_wide_rows(value) && value.layout.shape == Shape{columns_, 1, rows_ / tokens_, 1};
  }

  Link tokens_of(const Link& all, int64_t first, int64_t count) const {
    Layout part = Layout::dense(Type::f32, {columns_, tokens_, rows_ / tokens_, 1});
    part.shape[1] = count;
    return all.part(first * part.strides[1], part);
  }

  Trace& trace_;
  const Graph& graph_;
  Link normal_;
  const Node* first_ = nullptr;
  int64_t columns_ = 0;
  int64_t rows_ = 0;
  int64_t tokens_ = 1;  // Of each sequence.
};

PerSequence carried_rows(const Tensor& rows) {
  return {reinterpret_cast<float*>(rows.data), rows.strides[2] / int64_t{sizeof(float)}};
}

}  // namespace

Pattern token_shift_pattern() {
  return {.id = static_cast<int>(Family::token_shift),
          .trace = [](Trace& trace) { ShiftTracer(trace).run(); }};
}

void lower_token_shift(const BoundStep& step, Launches& launches) {
  const Call& norm = *call_in(step, ShiftPart::norm);
  const Call& bias = *call_in(step, ShiftPart::bias);
  const Tensor& before = call_in(step, ShiftPart::first)->inputs[0];
  const Tensor& shares = call_in(step, ShiftPart::shares)->inputs[1];
  const Call* keep = call_in(step, ShiftPart::keep);
  add_token_shift(launches, {.x = floats(norm.inputs[0]),
                             .gain = floats(call_in(step, ShiftPart::gain)->inputs[1]),
                             .bias = floats(bias.inputs[1]),
                             .shares = floats(shares),
                             .before = carried_rows(before),
                             .after = keep != nullptr ? carried_rows(keep->output) : PerSequence{},
                             .normal = results(bias),
                             .mixes = results(*call_in(step, ShiftPart::mixes)),
                             .epsilon = norm.parameters.as<NormParameters>().epsilon,
                             .columns = static_cast<int>(norm.output.columns()),
                             .tokens = static_cast<int>(norm.output.rows() / before.rows()),
                             .sequences = static_cast<int>(before.rows()),
                             .mix_count = static_cast<int>(shares.rows())});
}

}  // namespace outboard::gpu
