// Operations on single elements, alone and in chains.
#include <cmath>

#include "check/cases/cases.h"

namespace outboard::check {
namespace {

struct Operation {
  Op op;
  Parameters parameters;
};

std::vector<Operation> operations() {
  return {{Op::add},
          {Op::subtract},
          {Op::multiply},
          {Op::divide},
          {Op::scale, Parameters::of(ScaleParameters{-1.7F, 0.3F})},
          {Op::clamp, Parameters::of(ClampParameters{-0.4F, 0.6F})},
          {Op::unary, with(Function::silu)},
          {Op::gated, with(Function::gelu)},
          {Op::gated_clamped, Parameters::of(ClampedGateParameters{1.702F, 1.5F, 1})},
          {Op::maximum},
          {Op::minimum}};
}

bool takes_two(Op op) { return op_info(op).inputs == 2; }
bool is_gate(Op op) { return op == Op::gated || op == Op::gated_clamped; }

struct Operands {
  Shape shape;
  Shape second_shape = shape;
  std::array<Form, 3> forms{};  // First, second, result.
  std::array<Type, 3> types{};
};

void add_case(Cases& cases, const Operation& operation, const Operands& operands) {
  std::string name = to_string(operands.shape) + " " + to_string(operands.second_shape);
  for (int i = 0; i < 3; ++i) {
    name += fmt::format(", {} {}", name_of(operands.forms[i]), name_of(operands.types[i]));
  }
  cases.push_back({std::string(op_info(operation.op).name), name, [=](Scene& scene) {
                     const auto& [shape, second_shape, forms, types] = operands;
                     const ValueId x = operation.op == Op::power
                                           ? scene.positive(types[0], shape, forms[0])
                                           : scene.input(types[0], shape, forms[0], 3);
                     const ValueId y = takes_two(operation.op)
                                           ? scene.positive(types[1], second_shape, forms[1])
                                           : kNoValue;
                     scene.store(operation.op, {x, y}, operation.parameters, types[2], forms[2]);
                     scene.allow(tolerance::kFloat32);
                     if (shape[0] < 8) scene.set_least_scale(1);
                   }});
}

void add_aliased(Cases& cases, const Operation& operation) {
  for (const std::string_view where : {"first", "second", "both", "shifted"}) {
    if (!takes_two(operation.op) && (where == "second" || where == "both")) continue;
    const auto build = [=](Scene& scene) {
      const Layout layout = Layout::dense(Type::f32, dims(1030, 5));
      const ValueId all = scene.positive(Type::f32, dims(1030, 6));
      const ValueId x = scene.subview(all, 0, layout);
      ValueId y = where == "both" ? x : kNoValue;
      if (takes_two(operation.op) && y == kNoValue) y = scene.positive(Type::f32, layout.shape);
      const ValueId over_x = where == "shifted" ? scene.subview(all, 12, layout) : x;
      scene.apply_into(where == "second" ? y : over_x, operation.op, {x, y}, operation.parameters);
      scene.allow(tolerance::kFloat32);
    };
    cases.push_back(
        {std::string(op_info(operation.op).name), fmt::format("in place, {}", where), build});
  }
}

void add_operation(Cases& cases, const Operation& operation) {
  using enum Type;
  for (const Shape& shape : {dims(1), dims(896), dims(32, 0), dims(4099, 9), dims(3, 70000)}) {
    if (shape[1] < 70000 || operation.op == Op::add) add_case(cases, operation, {shape});
  }
  const Shape shape = dims(36, 6, 4, 2);
  for (size_t i = 0; i < kForms.size(); ++i) {
    const auto form = [&](size_t step) { return kForms[(i + step) % kForms.size()]; };
    add_case(cases, operation, {shape, shape, {form(0), form(1), form(3)}});
  }
  add_case(cases, operation, {shape, shape, {}, {f16, f16, f16}});
  add_case(cases, operation, {shape, shape, {}, {bf16, f16, f32}});
  add_case(cases, operation, {shape, shape, {}, {f32, bf16, bf16}});
  add_aliased(cases, operation);
  if (!takes_two(operation.op) || is_gate(operation.op)) return;
  for (const Shape& second :
       {dims(1), dims(36), dims(1, 6), dims(36, 1, 4), dims(9, 3, 2, 1), dims(36, 6, 1, 2)}) {
    add_case(cases, operation, {shape, second});
  }
  add_case(cases, operation, {dims(1, 6, 1, 2), dims(40, 1, 4, 2)});
  add_case(cases, operation, {dims(40), dims(1, 70), {}, {bf16, bf16, bf16}});
}

// Ordinary values, a row that saturates, and zeros of both signs.
ValueId make_arguments(Scene& scene, Function function) {
  const bool needs_positive = function == Function::log || function == Function::sqrt ||
                              function == Function::rsqrt || function == Function::log1p ||
                              function == Function::reciprocal;
  const bool periodic = function == Function::sin || function == Function::cos;
  const float far = function == Function::exp || function == Function::expm1 ? 30 : 200;
  return scene.input(Type::f32, dims(301, 3), Form::dense, [&](int64_t column, int64_t row) {
    const float reach = row == 0 && !periodic ? far : 4;
    if (needs_positive) return scene.random().uniform(1e-3F, reach);
    if (column < 2) return column == 0 ? 0.0F : -0.0F;
    return scene.random().uniform(-reach, reach);
  });
}

void add_functions(Cases& cases) {
  for (uint32_t number = 0; number < kFunctionCount; ++number) {
    const auto function = static_cast<Function>(number);
    for (const Op op : {Op::unary, Op::gated}) {
      const auto build = [=](Scene& scene) {
        const ValueId x = make_arguments(scene, function);
        const ValueId up = op == Op::gated ? scene.input(Type::f32, dims(301, 3)) : kNoValue;
        scene.store(op, {x, up}, with(function));
        scene.allow(tolerance::kFloat32);
      };
      cases.push_back({std::string(op_info(op).name), fmt::format("function {}", number), build});
    }
  }
  cases.push_back({"gated", "halves of one tensor", [](Scene& scene) {
                     const ValueId both = scene.input(Type::f32, dims(576, 5), Form::dense, 4);
                     Layout half = scene.layout(both);
                     half.shape[0] /= 2;
                     const ValueId gate = scene.subview(both, 0, half);
                     const ValueId up = scene.subview(both, half.row_bytes(), half);
                     scene.store(Op::gated, {gate, up}, with(Function::silu));
                     scene.allow(tolerance::kFloat32);
                   }});
}

// NaN never passes a comparison with the reference, so the results are first clamped, to 9.
void add_extremes_of_nan(Cases& cases) {
  for (const Op op : {Op::maximum, Op::minimum, Op::maximum_or_nan, Op::minimum_or_nan}) {
    for (const Type type : {Type::f32, Type::bf16}) {
      const auto build = [=](Scene& scene) {
        const auto value = [&](int64_t, int64_t) {
          return scene.random().one_in(3) ? NAN : scene.random().uniform(-1, 1);
        };
        const ValueId picked = scene.apply(op, {scene.input(type, dims(64), Form::dense, value),
                                                scene.input(type, dims(64), Form::dense, value)});
        scene.store(Op::clamp, {picked}, Parameters::of(ClampParameters{-9, 9}));
      };
      cases.push_back(
          {std::string(op_info(op).name), fmt::format("NaN in {}", name_of(type)), build});
    }
  }
}

enum class ChainTwist : uint8_t { none, stored, read_twice, in_place, reshaped, strided };

void build_chain(Scene& scene, int length, const Shape& first_shape, ChainTwist twist) {
  const std::vector<Operation> all = operations();
  const Form form = twist == ChainTwist::strided ? Form::strided : Form::dense;
  const ValueId start = scene.input(Type::f32, first_shape, form);
  ValueId x = start;
  ValueId middle = kNoValue;
  const int64_t phase = scene.random().below(std::ssize(all));
  for (int link = 0; link < length; ++link) {
    const auto& [op, parameters] = all[(phase + link * 3L) % all.size()];
    const Shape shape = scene.layout(x).shape;
    ValueId y = kNoValue;
    if (takes_two(op)) {
      const bool swapped = op != Op::divide && scene.random().one_in(2);
      const bool one_row = !is_gate(op) && !swapped && scene.random().one_in(2);
      y = scene.positive(link == 2 ? Type::f16 : Type::f32, one_row ? dims(shape[0]) : shape, form);
      if (swapped) std::swap(x, y);
    }
    const bool last = link == length - 1;
    const bool halfway = link == (length - 1) / 2;
    if (last && twist == ChainTwist::in_place) {
      x = scene.apply_into(start, op, {x, y}, parameters);
    } else if (last || (halfway && twist == ChainTwist::stored)) {
      x = scene.store(op, {x, y}, parameters, Type::f32, form);
    } else {
      x = scene.apply(op, {x, y}, parameters);
    }
    if (halfway) middle = x;
    if (halfway && twist == ChainTwist::reshaped) x = scene.reshape(x, dims(shape[1], shape[0]));
  }
  if (twist == ChainTwist::read_twice) scene.store(Op::subtract, {middle, x});
  scene.allow(tolerance::kFloat32);
  scene.set_least_scale(1);
}

void add_chains(Cases& cases) {
  constexpr std::array kTwists = {"plain",    "stored",   "read twice",
                                  "in place", "reshaped", "strided"};
  for (const int length : {2, 3, 5, 8, 9, 10}) {
    for (size_t twist = 0; twist < kTwists.size(); ++twist) {
      const Shape shape =
          dims(length % 2 == 0 ? 288 : 133, std::array{1, 5, 140}[(length + twist) % 3]);
      cases.push_back({"fused_chain",
                       fmt::format("{} links on {}, {}", length, to_string(shape), kTwists[twist]),
                       [=](Scene& scene) {
                         build_chain(scene, length, shape, static_cast<ChainTwist>(twist));
                       }});
    }
  }
}

}  // namespace

void add_elementwise_cases(Cases& cases) {
  for (const Operation& operation : operations()) add_operation(cases, operation);
  for (const Op op : {Op::power, Op::maximum_or_nan, Op::minimum_or_nan})
    add_operation(cases, {op});
  add_extremes_of_nan(cases);
  add_functions(cases);
  add_chains(cases);
}

}  // namespace outboard::check
