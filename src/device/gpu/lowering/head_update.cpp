// RWKV-7's recurrence with all that lies between it and the products: see HeadUpdate.
#include "device/gpu/kernels/time_mix.h"
#include "device/gpu/lowering/traced.h"

namespace outboard::gpu {
namespace {

// The members that have operands from outside, or parameters.
enum class UpdatePart : uint8_t {
  other,
  decay,
  decay_scale,
  rate,
  rate_share,
  first_value,
  lean,
  removal_scale,
  length,
  recurrence,
  keep,
  norm,
  gain,
  bias,
  bonus,
  gate,
};

constexpr int64_t kHeadSize = HeadUpdate::kHeadSize;

// Graphs see the same elements by token or by head, so links have any shape, and each operation is
// checked for how its operands line up. Once one is missing, all later ones are.
class UpdateTracer {
 public:
  explicit UpdateTracer(Trace& trace)
      : trace_(trace),
        graph_(trace.graph()),
        elements_(graph_.output(trace.first()).layout.elements()),
        channels_(graph_.input(trace.first(), 1).layout.elements()) {}

  void run() {
    if (channels_ % kHeadSize != 0) return;
    const Link decay = take_decay();
    const Link rate = function(Function::sigmoid, with_vector(UpdatePart::rate, Op::add, {}));
    const Link share = with_vector(UpdatePart::rate_share, Op::multiply, {});
    const Link plain_key = outside(share, 0);
    const Link key =
        binary(Op::add, plain_key, binary(Op::subtract, binary(Op::multiply, rate, share), share));
    Link value = take_leaning_value();
    const Link removal =
        over_heads(UpdatePart::length, Op::l2_norm,
                   with_vector(UpdatePart::removal_scale, Op::multiply, plain_key));
    const Link negated = function(Function::negate, removal);
    const Link replacement = binary(Op::multiply, removal, rate);
    const Link updated =
        take(UpdatePart::recurrence, Op::wkv7, {{}, {}, key, value, decay, negated, replacement},
             [&](const Node& node) { return suits_kernel(node); });
    if (!updated) return;
    if (!value) value = outside(updated, 3);
    take_keeping(updated);
    Link y = updated.as({elements_, 1, 1, 1}).in_any_shape();
    y = with_vector(UpdatePart::gain, Op::multiply,
                    over_heads(UpdatePart::norm, Op::layer_norm, y));
    y = with_vector(UpdatePart::bias, Op::add, y);
    const Link bonus = take_bonus(key, outside(updated, 1), value);
    if (binary(Op::multiply, binary(Op::add, y, bonus), {}, UpdatePart::gate)) trace_.may_end();
  }

 private:
  Link take_decay() {
    const Link share = function(Function::sigmoid, with_vector(UpdatePart::decay, Op::add, {}));
    return function(Function::exp,
                    take(UpdatePart::decay_scale, Op::scale, {share}, [](const Node& node) {
                      return node.parameters.as<ScaleParameters>().bias == 0;
                    }));
  }

  // Empty if the value is used as it comes.
  Link take_leaning_value() {
    if (lost_) return {};
    const Node* subtraction = trace_.find(Op::subtract, {});
    if (subtraction == nullptr || subtraction > trace_.find(Op::l2_norm, {})) return {};
    const Link difference = binary(Op::subtract, {}, {}, UpdatePart::first_value);
    const Link lean = function(Function::sigmoid, with_vector(UpdatePart::lean, Op::add, {}));
    return binary(Op::add, outside(difference, 1), binary(Op::multiply, difference, lean));
  }

  void take_keeping(const Link& updated) {
    const Layout& states = graph_.input(*updated.node, 0).layout;
    const Link after =
        updated.part(elements_ * sizeof(float), Layout::dense(Type::f32, states.shape));
    const Link kept =
        take(UpdatePart::keep, Op::copy, {after.in_any_shape()}, [&](const Node& node) {
          const Value& to = graph_.output(node);
          return is_wide_and_dense(to) || (to.layout.shape == states.shape && holds_states(to));
        });
    if (!kept) return;
    trace_.must_store();
    trace_.may_replace(*updated.node);
  }

  Link take_bonus(const Link& key, const Link& receptance, const Link& value) {
    const Link terms =
        with_vector(UpdatePart::bonus, Op::multiply, binary(Op::multiply, key, receptance));
    const Link sums = take(UpdatePart::other, Op::reduce, {terms}, [&](const Node& node) {
      return graph_.input(node, 0).layout.columns() == kHeadSize &&
             node.parameters.as<ReduceParameters>().reduction == Reduction::sum;
    });
    return take(UpdatePart::other, Op::multiply, {value, sums}, [&](const Node& node) {
      const Shape& shape = graph_.input(node, 0).layout.shape;
      return graph_.input(node, 1).layout.shape == Shape{1, shape[1], shape[2], shape[3]};
    });
  }

  bool suits_kernel(const Node& recurrence) const {
    const Value& states = graph_.input(recurrence, 0);
    const Shape& shape = states.layout.shape;
    return recurrence.parameters == Parameters::of(RecurrenceParameters{}) &&
           shape[0] == kHeadSize && shape[1] == kHeadSize && shape[2] * kHeadSize == channels_ &&
           holds_states(states) && is_per_token(graph_.input(recurrence, 1)) &&
           is_per_token(graph_.input(recurrence, 3));
  }

  static bool holds_states(Value states) {
    const bool wide = has_wide_rows(states);
    states.layout.shape[3] = 1;
    return wide && states.layout.is_dense();
  }

  bool is_per_token(const Value& value) const {
    return is_wide_and_dense(value) && value.layout.elements() == elements_;
  }

  Link outside(const Link& member, int input) const {
    return member ? Link{nullptr, graph_.input(*member.node, input)}.in_any_shape() : Link{};
  }

  Link function(Function wanted, const Link& x) {
    return take(UpdatePart::other, Op::unary, {x}, [&](const Node& node) {
      return node.parameters.as<FunctionParameters>().function == wanted;
    });
  }

  Link binary(Op op, const Link& a, const Link& b, UpdatePart role = UpdatePart::other) {
    return take(role, op, {a, b}, [&](const Node& node) {
      return is_per_token(graph_.input(node, 0)) && is_per_token(graph_.input(node, 1)) &&
             is_per_token(graph_.output(node));
    });
  }

  Link with_vector(UpdatePart role, Op op, const Link& x) {
    return take(role, op, {x}, [&](const Node& node) {
      const Value& all = graph_.input(node, 0);
      return is_per_token(all) && is_per_channel(graph_.input(node, 1), all.layout, channels_);
    });
  }

  Link over_heads(UpdatePart role, Op op, const Link& x) {
    return take(role, op, {x}, [&](const Node& node) {
      return graph_.input(node, 0).layout.columns() == kHeadSize;
    });
  }

  Link take(UpdatePart role, Op op, std::initializer_list<Link> links, const Trace::Test& test) {
    const Link result = lost_ ? Link{} : trace_.take(role, op, links, test);
    lost_ = !result;
    return result.in_any_shape();
  }

  Trace& trace_;
  const Graph& graph_;
  int64_t elements_;
  int64_t channels_;
  bool lost_ = false;
};

PerSequence states_in(const Tensor& states, int64_t floats_each) {
  return {reinterpret_cast<float*>(states.data),
          states.is_dense() ? floats_each : states.strides[3] / int64_t{sizeof(float)}};
}

}  // namespace

Pattern head_update_pattern() {
  return {.id = static_cast<int>(Family::head_update), .trace = [](Trace& trace) {
            if (trace.first().op == Op::add) UpdateTracer(trace).run();
          }};
}

void lower_head_update(const BoundStep& step, Launches& launches) {
  using enum UpdatePart;
  const auto input = [&](UpdatePart role, int index) {
    const Call* call = call_in(step, role);
    return call != nullptr ? floats(call->inputs.at(index)) : nullptr;
  };
  const auto epsilon = [&](UpdatePart role) {
    return call_in(step, role)->parameters.as<NormParameters>().epsilon;
  };
  const Call& wkv = *call_in(step, recurrence);
  const Shape& shape = wkv.inputs[1].shape;
  const int64_t state_floats = shape[1] * kHeadSize * kHeadSize;
  const bool leans = call_in(step, first_value) != nullptr;
  add_head_update(
      launches, {.receptance = input(recurrence, 1),
                 .decay = input(decay, 0),
                 .key = input(rate_share, 0),
                 .value = leans ? input(first_value, 1) : input(recurrence, 3),
                 .rate = input(rate, 0),
                 .gate = input(gate, 1),
                 .first_value = input(first_value, 0),
                 .lean = input(lean, 0),
                 .output = results(*call_in(step, gate)),
                 .decay_bias = input(decay, 1),
                 .rate_bias = input(rate, 1),
                 .lean_bias = input(lean, 1),
                 .rate_share = input(rate_share, 1),
                 .removal_scale = input(removal_scale, 1),
                 .bonus = input(bonus, 1),
                 .gain = input(gain, 1),
                 .bias = input(bias, 1),
                 .before = states_in(wkv.inputs[0], state_floats),
                 .after = states_in(call_in(step, keep)->output, state_floats),
                 .decay_scale = call_in(step, decay_scale)->parameters.as<ScaleParameters>().factor,
                 .length_epsilon = epsilon(length),
                 .norm_epsilon = epsilon(norm),
                 .heads = static_cast<int>(shape[1]),
                 .tokens = static_cast<int>(shape[2]),
                 .sequences = static_cast<int>(shape[3])});
}

}  // namespace outboard::gpu
