// Reductions, running sums, sorts and triangular systems.
#include <cmath>

#include "check/cases/cases.h"

namespace outboard::check {
namespace {

struct Lines {
  Shape shape;
  Form form = Form::dense;
  Type type = Type::f32;

  std::string name() const {
    return fmt::format("{} {}{}", name_of(form), name_of(type), to_string(shape));
  }
};

// Lengths on both sides of the sizes at which a GPU changes its method, up to a vocabulary.
std::vector<Lines> all_lines() {
  std::vector<Lines> all;
  for (const Shape& shape :
       {dims(1, 3), dims(8, 301), dims(129, 5), dims(2048, 2), dims(2049, 3), dims(70001)})
    all.push_back({shape});
  for (const Form form : kForms)
    all.push_back({dims(45, 33, 2, 2), form, form == Form::padded ? Type::f16 : Type::f32});
  all.push_back({dims(6500, 2), Form::strided, Type::bf16});
  all.push_back({dims(4100, 3), Form::dense, Type::bf16});
  all.push_back({dims(4003), Form::dense, Type::f16});
  all.push_back({dims(2500, 4), Form::transposed});
  all.push_back({dims(70, 36, 3), Form::transposed, Type::bf16});
  return all;
}

void add_sums(Cases& cases, const Lines& lines) {
  for (const Reduction reduction :
       {Reduction::sum, Reduction::mean, Reduction::maximum, Reduction::minimum,
        Reduction::maximum_or_nan, Reduction::minimum_or_nan}) {
    cases.push_back(
        {"reduce", fmt::format("kind {}, {}", static_cast<int>(reduction), lines.name()),
         [=](Scene& scene) {
           scene.store(Op::reduce, {scene.positive(lines.type, lines.shape, lines.form)},
                       Parameters::of(ReduceParameters{reduction}), lines.type, lines.form);
           if (reduction <= Reduction::mean) scene.allow(tolerance::kFloat32);
         }});
  }
  cases.push_back({"running_sum", lines.name(), [=](Scene& scene) {
                     const ValueId x = scene.positive(lines.type, lines.shape, lines.form);
                     scene.store(Op::running_sum, {x});
                     if (lines.type == Type::f32) scene.apply_into(x, Op::running_sum, {x});
                     scene.allow(tolerance::kFloat32);
                   }});
}

// With many ties, both zeros, both infinities and NaN.
ValueId awkward_values(Scene& scene, const Lines& lines) {
  return scene.input(lines.type, lines.shape, lines.form, [&](int64_t, int64_t) {
    constexpr std::array<float, 6> kOdd = {0.0F, -0.0F, INFINITY, -INFINITY, NAN, 0.5F};
    return scene.random().one_in(4) ? kOdd.at(scene.random().below(kOdd.size()))
                                    : scene.random().uniform(-9, 9);
  });
}

void add_sorts(Cases& cases, const Lines& lines) {
  cases.push_back({"argsort", lines.name(), [=](Scene& scene) {
                     const ValueId x = awkward_values(scene, lines);
                     const auto all = static_cast<int32_t>(lines.shape[0]);
                     for (const SortParameters sort :
                          {SortParameters{Order::ascending, all},
                           {Order::descending, 1},
                           {Order::nan_then_descending, 1},
                           {Order::nan_then_ascending, std::min(all, 9)},
                           {Order::descending, std::min(all, 40)},
                           {Order::descending, all - all / 3}})
                       scene.store(Op::argsort, {x}, Parameters::of(sort), Type::i32, lines.form);
                   }});
}

void add_system(Cases& cases, const Lines& sides) {
  cases.push_back(
      {"solve_triangular", sides.name(), [=](Scene& scene) {
         const int64_t size = sides.shape[1];
         const auto value = [&](int64_t column, int64_t row) -> float {
           if (column > row % size) return NAN;
           return column == row % size ? scene.random().uniform(1, 2)
                                       : scene.random().uniform(-0.2F, 0.2F);
         };
         const ValueId a = scene.input(sides.type, dims(size, size, sides.shape[2], sides.shape[3]),
                                       sides.form, value);
         scene.store(Op::solve_triangular, {a, scene.input(sides.type, sides.shape, sides.form)},
                     {}, Type::f32, sides.form);
         scene.allow(tolerance::kFloat32);
         scene.set_least_scale(1);
       }});
}

}  // namespace

void add_scan_cases(Cases& cases) {
  for (const Lines& lines : all_lines()) {
    add_sums(cases, lines);
    add_sorts(cases, lines);
  }
  cases.push_back({"reduce", "extremes among NaN", [](Scene& scene) {
                     const ValueId x = awkward_values(scene, {dims(3000, 4)});
                     for (const Reduction reduction : {Reduction::maximum, Reduction::minimum})
                       scene.store(Op::reduce, {x}, Parameters::of(ReduceParameters{reduction}));
                   }});
  for (const Form form : {Form::dense, Form::transposed}) {
    cases.push_back(
        {"reduce", fmt::format("one NaN in every other row, {}", name_of(form)), [=](Scene& scene) {
           const ValueId x =
               scene.input(Type::f32, dims(3000, 8), form, [&](int64_t column, int64_t row) {
                 return row % 2 == 0 && column == row * 499 ? NAN : scene.random().uniform(-1, 1);
               });
           // Clamping turns NaN, which never passes a comparison, into 9.
           for (const Reduction reduction :
                {Reduction::maximum_or_nan, Reduction::minimum_or_nan}) {
             scene.store(
                 Op::clamp,
                 {scene.apply(Op::reduce, {x}, Parameters::of(ReduceParameters{reduction}))},
                 Parameters::of(ClampParameters{-9, 9}));
           }
         }});
  }
  for (const Lines& sides : {Lines{dims(1, 1)},
                             {dims(64, 64, 3)},
                             {dims(41, 100, 2, 2), Form::padded},
                             {dims(5, 33, 2), Form::transposed, Type::f16}})
    add_system(cases, sides);
}

}  // namespace outboard::check
