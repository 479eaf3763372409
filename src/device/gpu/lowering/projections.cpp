// Products of the mixes of a token shift, each with one matrix or through a low-rank pair. As one
// step they take three launches for a lone token, and are all done before what combines them.
#include "device/gpu/kernels/low_rank.h"
#include "device/gpu/lowering/lowering.h"
#include "device/gpu/lowering/products.h"
#include "device/gpu/lowering/traced.h"

namespace outboard::gpu {
namespace {

// Which launch a member belongs to. A function goes with the member before it.
enum class Projection : uint8_t { own_launch, matvec, small_down, function, small_up };

// Of a mix, with f32 weights. For more, the kernels for dense products repay their many launches.
constexpr int64_t kMostSmallElements = 1 << 19;

bool suits_small_products(const Graph& graph, const Node& product, const Layout& mix) {
  const Value& weights = graph.input(product, 0);
  const Layout& matrix = weights.layout;
  return (matrix.type == Type::f16 ||
          (matrix.type == Type::f32 && mix.elements() <= kMostSmallElements)) &&
         matrix.is_dense() && weights.offset % 16 == 0 && matrix.columns() % 8 == 0 &&
         is_wide_and_dense(graph.input(product, 1));
}

bool has_one_matrix(const Graph& graph, const Node& product) {
  const Layout& weights = graph.input(product, 0).layout;
  return weights.rows() == weights.shape[1];
}

class ProjectionTracer {
 public:
  explicit ProjectionTracer(Trace& trace)
      : trace_(trace), graph_(trace.graph()), first_mix_(graph_.input(trace.first(), 1)) {}

  void run() {
    const auto projects_a_mix = [&](const Node& node) {
      const Value& x = graph_.input(node, 1);
      return has_one_matrix(graph_, node) && x.storage == first_mix_.storage &&
             x.handle == first_mix_.handle && x.layout.shape == first_mix_.layout.shape &&
             (trace_.members().empty() || x.offset != first_mix_.offset);
    };
    while (const Node* product = trace_.find(Op::matmul, {}, projects_a_mix)) {
      const Shape& shape = graph_.input(*product, 0).layout.shape;
      if (!(2 * shape[1] <= shape[0] ? take_pair(*product) : take_plain(*product))) return;
      if (pairs_ > 1) trace_.may_end();
    }
  }

 private:
  bool take_plain(const Node& product) {
    const bool joins = suits_matvec(graph_, product) && matvecs_++ < Matvec::kMaxSegments;
    take(joins ? Projection::matvec : Projection::own_launch, product, {});
    trace_.must_store();
    return true;
  }

  bool take_pair(const Node& down) {
    if (++pairs_ > SmallProducts::kMaxCount) return false;
    const bool small = suits_small_products(graph_, down, first_mix_.layout);
    Link hidden = take(small ? Projection::small_down : Projection::own_launch, down, {});
    if (!small) trace_.must_store();
    if (const Link mapped = trace_.take(small ? Projection::function : Projection::own_launch,
                                        Op::unary, {hidden})) {
      hidden = mapped;
    }
    trace_.must_store();
    const Node* up = trace_.find(Op::matmul, {{}, hidden},
                                 [&](const Node& node) { return has_one_matrix(graph_, node); });
    if (up == nullptr) return false;
    take(suits_small_products(graph_, *up, first_mix_.layout) ? Projection::small_up
                                                              : Projection::own_launch,
         *up, hidden);
    trace_.must_store();
    return true;
  }

  Link take(Projection role, const Node& product, const Link& x) {
    return trace_.take(role, Op::matmul, {{}, x},
                       [&](const Node& node) { return &node == &product; });
  }

  Trace& trace_;
  const Graph& graph_;
  const Value& first_mix_;
  int pairs_ = 0;
  int matvecs_ = 0;
};

void add_small(SmallProducts& small, const Call& call) {
  small.products.at(small.count++) = {call.inputs[0], floats(call.inputs[1]), results(call)};
  small.tokens = static_cast<int>(call.output.rows());
}

}  // namespace

Pattern projections_pattern() {
  return {.id = static_cast<int>(Family::projections), .trace = [](Trace& trace) {
            if (trace.first().op == Op::matmul) ProjectionTracer(trace).run();
          }};
}

void lower_projections(const BoundStep& step, Launches& launches) {
  SmallProducts downs;
  SmallProducts ups;
  BoundStep matvecs;
  std::vector<Call> others;
  for (const Call& call : step.branches[0]) {
    switch (static_cast<Projection>(call.role)) {
      case Projection::own_launch: others.push_back(call); break;
      case Projection::matvec: matvecs.branches.push_back({call}); break;
      case Projection::small_down: add_small(downs, call); break;
      case Projection::small_up: add_small(ups, call); break;
      case Projection::function: {
        SmallProducts::Product& down = downs.products.at(downs.count - 1);
        down.output = results(call);
        down.has_function = true;
        down.function = call.parameters.as<FunctionParameters>().function;
      }
    }
  }
  // The matvec needs nothing from the small products, and starts once the first has its inputs.
  downs.holds_back_next = downs.count > 0 && !matvecs.branches.empty();
  if (downs.count > 0) add_small_products(launches, downs);
  for (const Call& call : others) lower({.branches = {{call}}}, launches);
  if (ups.count > 0) add_small_products(launches, ups);
  if (matvecs.branches.empty()) return;
  Matvec matvec = matvec_of(matvecs);
  matvec.input = nullptr;
  for (size_t i = 0; i < matvecs.branches.size(); ++i)
    matvec.own_inputs.at(i) = floats(matvecs.branches[i][0].inputs[1]);
  matvec.runs_alongside = downs.holds_back_next;
  add_matvec(launches, matvec);
}

}  // namespace outboard::gpu
