// Products of packed weights, with the norm or gate before them and the sums, rotations and cache
// writes after them. Products that share their input become segments of one launch.
#include "device/gpu/kernels/matmul.h"
#include "device/gpu/kernels/matmul_plain.h"
#include "device/gpu/kernels/matvec.h"
#include "device/gpu/kernels/move.h"
#include "device/gpu/lowering/families.h"

namespace outboard::gpu {
namespace {

bool is_dense_f32(const Layout& layout) { return layout.type == Type::f32 && layout.is_dense(); }

// `position` is an address, or an offset in a buffer, which is aligned alike.
bool is_float4_vector(const Layout& layout, uint64_t position) {
  return layout.rows() == 1 && is_dense_f32(layout) && position % 16 == 0;
}

bool is_float4_vector(const Value& value) { return is_float4_vector(value.layout, value.offset); }

bool suits_matvec(const Layout& weights, const Layout& x, uint64_t x_position) {
  return is_quantised(weights.type) && x.columns() <= Matvec::kMaxColumns &&
         is_float4_vector(x, x_position);
}

bool suits_matvec(const Candidate& product) {
  return suits_matvec(product.input(0).layout, product.input(1).layout, product.input(1).offset);
}

bool is_segment(const Candidate& candidate) {
  if (candidate.node.op != Op::matmul || candidate.input(0).storage != Storage::packed_weight ||
      !is_dense_f32(candidate.output().layout)) {
    return false;
  }
  const Step& step = candidate.step;
  const Value& x = candidate.input(1);
  if (!step.head.empty()) {
    return x.layout.columns() ==
           candidate.graph.output(candidate.node_of(step.head.back())).layout.columns();
  }
  return step.branches.size() == 1 ||
         x == candidate.graph.input(candidate.node_of(step.branches[0][0]), 1);
}

bool is_addend(const Candidate& candidate) {
  if (!continues_rows_with(candidate, Op::add)) return false;
  const Layout& addend = operand_of(candidate).layout;
  const Layout& result = candidate.output().layout;
  return is_dense_f32(addend) && is_dense_f32(result) &&
         (addend.rows() == 1 || addend.shape == result.shape);
}

bool is_adjacent_rotation(const Candidate& candidate) {
  return candidate.node.op == Op::rope && candidate.chained_input == 0 &&
         candidate.node.parameters.as<RopeParameters>().pairs == RopePairs::adjacent &&
         candidate.output().layout.shape[2] == 1 && is_dense_f32(candidate.output().layout);
}

bool is_gate(const Candidate& candidate) {
  const auto ends_in_sum = [&](const std::vector<StepNode>& branch) {
    const Op last = candidate.node_of(branch.back()).op;
    return last == Op::matmul || last == Op::add;
  };
  const auto type_of = [&](int branch) {
    return candidate.graph.input(candidate.node_of(candidate.step.branches[branch][0]), 0)
        .layout.type;
  };
  return candidate.node.op == Op::gated && is_dense_f32(candidate.output().layout) &&
         type_of(0) == type_of(1) && std::ranges::all_of(candidate.step.branches, ends_in_sum);
}

const float* floats(const Tensor& tensor) { return reinterpret_cast<const float*>(tensor.data); }

// Where the step's input comes from.
const Tensor& input_of(const BoundStep& step) {
  return step.head.empty() ? step.branches[0][0].inputs[1] : step.head[0].inputs[0];
}

Matvec::Segment matvec_segment(const std::vector<Call>& branch) {
  const Tensor& weights = branch[0].inputs[0];
  Matvec::Segment segment{weights.data, weights.type, static_cast<int>(weights.shape[1])};
  size_t addends = 0;
  for (const Call& call : branch) {
    if (call.op == Op::add) segment.addends.at(addends++) = floats(call.other_input());
    if (call.op == Op::rope) segment.rotation = rotation_of(call);
  }
  segment.destination = destination_of(branch.back());
  return segment;
}

MatmulSegment matmul_segment(const std::vector<Call>& branch) {
  const Tensor& weights = branch[0].inputs[0];
  MatmulSegment segment{weights.data, weights.type, static_cast<int>(weights.shape[1])};
  for (size_t i = 1; i < branch.size(); ++i) {
    const Tensor& addend = branch[i].other_input();
    segment.addends.at(i - 1) = {floats(addend), addend.rows() == 1 ? 0 : addend.columns()};
  }
  segment.output = reinterpret_cast<float*>(branch.back().output.data);
  return segment;
}

Matmul matmul_of(const BoundStep& step) {
  Matmul matmul{{input_of(step)}};
  MatmulInput& input = matmul.input;
  for (const Call& call : step.head) {
    if (call.op == Op::rms_norm) {
      input.kind = MatmulInput::Kind::normalised;
      input.epsilon = call.parameters.as<NormParameters>().epsilon;
    } else {
      input.factor = call.other_input();
    }
    if (call.op == Op::gated) {
      input.kind = MatmulInput::Kind::gated;
      input.function = call.parameters.as<FunctionParameters>().function;
    }
  }
  for (const auto& branch : step.branches)
    matmul.segments.at(matmul.segment_count++) = matmul_segment(branch);
  return matmul;
}

}  // namespace

Pattern matvec_pattern() {
  const Accepts norm = [](const Candidate& candidate) {
    return candidate.node.op == Op::rms_norm && is_float4_vector(candidate.input(0));
  };
  const Accepts norm_weight = [](const Candidate& candidate) {
    return continues_rows_with(candidate, Op::multiply) && is_float4_vector(operand_of(candidate));
  };
  const Accepts product = [](const Candidate& candidate) {
    return is_segment(candidate) && suits_matvec(candidate);
  };
  return {.id = static_cast<int>(Family::matvec),
          .head = {{norm, true}, {norm_weight}},
          .branch = {{product, true},
                     {is_addend, false, 2},
                     {is_adjacent_rotation},
                     {is_float_row_write}},
          .max_branches = Matvec::kMaxSegments,
          .join = is_gate};
}

Pattern matmul_pattern() {
  const Accepts norm_or_gate = [](const Candidate& candidate) {
    return candidate.node.op == Op::rms_norm || candidate.node.op == Op::gated;
  };
  const Accepts norm_weight = [](const Candidate& candidate) {
    return continues_rows_with(candidate, Op::multiply) &&
           candidate.node_of(candidate.chain()[0]).op == Op::rms_norm;
  };
  const Accepts product = [](const Candidate& candidate) {
    return is_segment(candidate) && !suits_matvec(candidate);
  };
  return {.id = static_cast<int>(Family::matmul),
          .head = {{norm_or_gate, true}, {norm_weight}},
          .branch = {{product, true}, {is_addend, false, 2}},
          .max_branches = Matmul::kMaxSegments};
}

void lower_matvec(const BoundStep& step, Launches& launches) {
  Matvec matvec{floats(input_of(step)), static_cast<int>(input_of(step).columns())};
  if (!step.head.empty()) {
    matvec.normalised = true;
    matvec.epsilon = step.head[0].parameters.as<NormParameters>().epsilon;
    if (step.head.size() > 1) matvec.norm_weight = floats(step.head[1].other_input());
  }
  for (const auto& branch : step.branches)
    matvec.segments.at(matvec.segment_count++) = matvec_segment(branch);
  if (step.join) {
    if (step.join->chained_input == 1) std::swap(matvec.segments[0], matvec.segments[1]);
    matvec.gated = true;
    matvec.function = step.join->parameters.as<FunctionParameters>().function;
    matvec.segments[0].destination = destination_of(*step.join);
  }
  add_matvec(launches, matvec);
}

void lower_matmul(const BoundStep& step, Launches& launches) {
  add_matmul(launches, matmul_of(step));
}

void lower_lone_product(const BoundStep& step, Launches& launches) {
  const Call& call = step.branches[0][0];
  const Tensor& weights = call.inputs[0];
  const Tensor& x = call.inputs[1];
  if (!weights.packed) {
    add_plain_product(launches, {weights, x, call.output});
  } else if (!call.output.is_dense()) {
    const Layout dense = Layout::dense(Type::f32, call.output.shape);
    Matmul matmul = matmul_of(step);
    matmul.segments[0].output = nullptr;
    matmul.segments[0].work_offset = launches.take_work(dense.span_bytes());
    add_matmul(launches, matmul);
    add_copy_from_work(launches, matmul.segments[0].work_offset, dense, call.output);
  } else if (suits_matvec(weights, x, reinterpret_cast<uintptr_t>(x.data))) {
    lower_matvec(step, launches);
  } else {
    lower_matmul(step, launches);
  }
}

}  // namespace outboard::gpu
