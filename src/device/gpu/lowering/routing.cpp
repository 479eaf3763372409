// From the input of a layer of experts to each token's ids and factors.
#include "device/gpu/kernels/routing.h"

#include "device/gpu/kernels/experts.h"
#include "device/gpu/lowering/families.h"
#include "plan/trace.h"

namespace outboard::gpu {
namespace {

enum class Role : uint8_t {
  other,
  norm,
  norm_weight,
  router,
  logit_bias,
  softmax,
  function,
  choice_bias,
  kept_groups,
  order,
  gather,
  softmax_of_used,
  sum_limits,
  division,
  scale,
};

bool is_float4_rows(const Value& value, int64_t columns, int64_t rows) {
  return is_floats(value, {columns, rows, 1, 1}) && columns % 4 == 0 && value.offset % 16 == 0;
}

bool is_plain_softmax(const Node& node) {
  return node.parameters == Parameters::of(SoftmaxParameters{}) && node.inputs[1] == kNoValue &&
         node.inputs[2] == kNoValue;
}

bool is_sum(const Node& node) {
  return node.parameters.as<ReduceParameters>().reduction == Reduction::sum;
}

// Follows routing as llama.cpp builds it. A step that fails halfway returns an empty link.
class RoutingTracer {
 public:
  explicit RoutingTracer(Trace& trace) : trace_(trace) {}

  void run() {
    Link logits = take_router();
    if (!logits && !trace_.members().empty()) return;
    if (!logits) logits = given_logits();
    if (!logits) return;
    experts_ = logits.layout().shape[0];
    tokens_ = logits.layout().shape[1];
    if (experts_ > Routing::kMaxExperts) return;
    logits = take_bias(Role::logit_bias, logits);
    const Link scores = take_scores(logits);
    const Link choices = take_groups(take_bias(Role::choice_bias, scores));
    if (!choices) return;
    const Link order = take_order(Role::order, choices);
    if (!order) return;
    trace_.may_store();
    trace_.may_end();
    take_factors(scores, order);
  }

 private:
  const Value& input(const Node& node, int index) const {
    return trace_.graph().input(node, index);
  }

  static Link or_else(const Link& taken, const Link& before) { return taken ? taken : before; }

  // The first `count` columns.
  static Link leading(const Link& link, int64_t count) {
    Layout layout = link.layout();
    layout.shape[0] = count;
    return link.part(0, layout);
  }

  Link take_router() {
    const auto has_few_rows = [&](const Value& x) {
      const Shape& shape = x.layout.shape;
      return shape[1] <= Routing::kMaxRouterTokens && is_float4_rows(x, shape[0], shape[1]);
    };
    Link x = trace_.take(Role::norm, Op::rms_norm, {},
                         [&](const Node& node) { return has_few_rows(input(node, 0)); });
    if (x) {
      x = trace_.take(Role::norm_weight, Op::multiply, {x}, [&](const Node& node) {
        return is_float4_rows(input(node, 1), x.layout().columns(), 1);
      });
      if (!x || x.view.value().offset % 16 != 0) return {};
      trace_.may_store();
    }
    return trace_.take(Role::router, Op::matmul, {{}, x}, [&](const Node& node) {
      const Shape& shape = input(node, 0).layout.shape;
      return is_float4_rows(input(node, 0), shape[0], shape[1]) && has_few_rows(input(node, 1));
    });
  }

  Link given_logits() const {
    const Node& node = trace_.first();
    if (node.inputs[0] == kNoValue) return {};
    const Value& logits = input(node, 0);
    const Shape& shape = logits.layout.shape;
    return is_floats(logits, {shape[0], shape[1], 1, 1}) ? Link{nullptr, logits} : Link{};
  }

  Link take_bias(Role role, const Link& x) {
    const auto is_bias = [&](const Node& node) {
      return is_floats(input(node, 1), {experts_, 1, 1, 1});
    };
    return or_else(trace_.take(role, Op::add, {x}, is_bias), x);
  }

  Link take_scores(const Link& logits) {
    if (const Link scores = trace_.take(Role::softmax, Op::softmax, {logits}, is_plain_softmax))
      return scores;
    return or_else(trace_.take(Role::function, Op::unary, {logits}), logits);
  }

  Link take_order(Role role, const Link& x) {
    return trace_.take(role, Op::argsort, {x}, [&](const Node& node) {
      const auto sort = node.parameters.as<SortParameters>();
      return sort.order == Order::descending && sort.count == x.layout().columns();
    });
  }

  // Gathers rows of `table` by any number of the leading columns of `order`.
  Link take_leading_rows(Role role, const Link& table, const Link& order, int64_t most) {
    const Node* gather = trace_.find(Op::get_rows, {table});
    if (gather == nullptr) return {};
    const int64_t count = input(*gather, 1).layout.columns();
    return count <= most ? trace_.take(role, Op::get_rows, {table, leading(order, count)}) : Link{};
  }

  // Returns the choices with those of all but the best groups at minus infinity.
  Link take_groups(const Link& choices) {
    const Node* first = trace_.find(Op::argsort, {});
    if (first == nullptr) return {};
    const int64_t size = input(*first, 0).layout.columns();
    if (size == experts_) return choices;
    if (size < Routing::kBestOfGroup || experts_ % size != 0) return {};
    const int64_t groups = experts_ / size;
    const Link grouped = choices.as({size, groups, tokens_, 1});

    const Link within = take_order(Role::other, grouped);
    if (!within) return {};
    const Link best = trace_.take(
        Role::other, Op::get_rows,
        {choices.as({1, size, groups, tokens_}), leading(within, Routing::kBestOfGroup)});
    if (!best) return {};
    const Link worths = trace_.take(Role::other, Op::reduce,
                                    {best.as({Routing::kBestOfGroup, groups, tokens_, 1})}, is_sum);
    if (!worths) return {};
    const Link order = take_order(Role::other, worths.as({groups, tokens_, 1, 1}));
    if (!order) return {};
    const Link kept = take_leading_rows(Role::kept_groups, grouped, order, groups);
    if (!kept) return {};
    const Link blank = trace_.take(Role::other, Op::fill, {}, [&](const Node& node) {
      return node.parameters == Parameters::of(FillParameters{-INFINITY}) &&
             trace_.graph().output(node).layout.shape == grouped.layout().shape;
    });
    if (!blank) return {};
    const Link masked =
        trace_.take(Role::other, Op::set_rows, {kept, leading(order, kept.layout().shape[1])},
                    [&](const Node& node) {
                      return same_view(trace_.graph().output(node), blank.view.value());
                    });
    return masked ? masked.as({experts_, tokens_, 1, 1}) : Link{};
  }

  void take_factors(const Link& scores, const Link& order) {
    Link factors = take_leading_rows(Role::gather, scores.as({1, experts_, tokens_, 1}), order,
                                     std::min<int64_t>(experts_, kMaxUsedExperts));
    if (!factors) return;
    trace_.may_end();
    const Shape upright = factors.layout().shape;
    factors = factors.as({upright[1], tokens_, 1, 1});
    if (const Link soft =
            trace_.take(Role::softmax_of_used, Op::softmax, {factors}, is_plain_softmax)) {
      factors = soft;
      trace_.may_end();
    }
    if (const Link sum = trace_.take(Role::other, Op::reduce, {factors}, is_sum)) {
      const Link divisor = or_else(trace_.take(Role::sum_limits, Op::clamp, {sum}), sum);
      factors = trace_.take(Role::division, Op::divide, {factors, divisor});
      if (!factors) return;
      trace_.may_end();
    }
    if (trace_.take(Role::scale, Op::scale, {factors.as(upright)})) trace_.may_end();
  }

  Trace& trace_;
  int64_t experts_ = 0;
  int64_t tokens_ = 0;
};

void note_router(Routing::Router& router, const Call& call) {
  router.weights = floats(call.inputs[0]);
  router.columns = static_cast<int>(call.inputs[0].columns());
  if (router.input == nullptr) router.input = floats(call.inputs[1]);
}

}  // namespace

Pattern routing_pattern() {
  return {.id = static_cast<int>(Family::routing),
          .trace = [](Trace& trace) { RoutingTracer(trace).run(); }};
}

void lower_routing(const BoundStep& step, Launches& launches) {
  const std::vector<Call>& calls = step.branches[0];
  Routing routing{.logits = floats(calls[0].inputs[0]), .factors = results(calls.back())};
  for (const Call& call : calls) {
    switch (static_cast<Role>(call.role)) {
      case Role::norm:
        routing.router.input = floats(call.inputs[0]);
        routing.router.epsilon = call.parameters.as<NormParameters>().epsilon;
        break;
      case Role::norm_weight:
        routing.router.norm_weight = floats(call.inputs[1]);
        routing.router.normal = results(call);
        break;
      case Role::router: note_router(routing.router, call); break;
      case Role::logit_bias: routing.logit_bias = floats(call.inputs[1]); break;
      case Role::softmax: routing.scores = Routing::Scores::softmax; break;
      case Role::function:
        routing.scores = Routing::Scores::function;
        routing.function = call.parameters.as<FunctionParameters>().function;
        break;
      case Role::choice_bias: routing.choice_bias = floats(call.inputs[1]); break;
      case Role::kept_groups:
        routing.groups = static_cast<int>(call.inputs[0].shape[1]);
        routing.kept_groups = static_cast<int>(call.output.shape[1]);
        break;
      case Role::order:
        routing.experts = static_cast<int>(call.output.shape[0]);
        routing.tokens = static_cast<int>(call.output.shape[1]);
        routing.order = reinterpret_cast<int32_t*>(call.output.data);
        break;
      case Role::gather: routing.used = static_cast<int>(call.output.shape[1]); break;
      case Role::softmax_of_used: routing.softmax_of_used = true; break;
      case Role::sum_limits: routing.sum_limits = call.parameters.as<ClampParameters>(); break;
      case Role::division: routing.divided_by_sum = true; break;
      case Role::scale: routing.scale = call.parameters.as<ScaleParameters>(); break;
      default: break;
    }
  }
  add_routing(launches, routing);
}

}  // namespace outboard::gpu
