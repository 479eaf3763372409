// Norms, softmax and rope.
#include "check/cases/cases.h"

namespace outboard::check {
namespace {

// What every operation on rows is tried with, whatever its parameters.
struct Rows {
  Shape shape;
  Form form = Form::dense;
  Form result_form = Form::dense;
  Type type = Type::f32;
  Type result_type = Type::f32;
  bool in_place = false;

  std::string name() const {
    const std::string result = fmt::format("to {} {}", name_of(result_form), name_of(result_type));
    return fmt::format("{} {}{} {}", name_of(form), name_of(type), to_string(shape),
                       in_place ? "in place" : result);
  }
  ValueId input(Scene& scene) const { return scene.input(type, shape, form, 4); }
  ValueId output(Scene& scene, ValueId x) const {
    scene.allow(tolerance::kFloat32);
    return in_place ? x : scene.output(result_type, shape, result_form);
  }
};

std::vector<Rows> arrangements(const Shape& shape) {
  std::vector<Rows> all;
  all.reserve(kForms.size());
  for (size_t i = 0; i < kForms.size(); ++i) {
    all.push_back({shape, kForms[i], kForms[(i + 2) % kForms.size()]});
  }
  all.push_back({.shape = shape, .type = Type::f16, .result_type = Type::f16});
  all.push_back({.shape = shape, .type = Type::bf16});
  all.push_back({.shape = shape, .result_type = Type::bf16});
  all.push_back({.shape = shape, .in_place = true});
  all.push_back({.shape = shape, .form = Form::padded, .in_place = true});
  all.push_back({dims(shape[0], 0)});
  return all;
}

std::vector<Rows> arrangements_and_widths() {
  std::vector<Rows> all = arrangements(dims(72, 5, 3, 2));
  for (const int64_t width : {1, 7, 32, 288, 896, 1025, 4096, 20001}) {
    all.push_back({dims(width, width == 4096 ? 1 : 3)});
  }
  all.push_back({.shape = dims(5000, 2), .in_place = true});
  all.push_back({dims(5, 70000)});
  return all;
}

void add_norms(Cases& cases, Op op) {
  const std::string group(op_info(op).name);
  for (const Rows& rows : arrangements_and_widths()) {
    cases.push_back({group, rows.name(), [=](Scene& scene) {
                       const ValueId x = rows.input(scene);
                       scene.apply_into(rows.output(scene, x), op, {x}, with_epsilon());
                     }});
  }
  // A variance taken as E[x²] - E[x]² fails on the row that is far from zero.
  cases.push_back({group, "rows of zeros, tiny, huge and off-centre values", [=](Scene& scene) {
                     const auto value = [&](int64_t, int64_t row) {
                       return std::array{0.0, 1e-3, 1e6, 1.0}.at(row) *
                                  scene.random().uniform(-1, 1) +
                              (row == 3 ? 12 : 0);
                     };
                     scene.store(op, {scene.input(Type::f32, dims(896, 4), Form::dense, value)},
                                 with_epsilon(1e-6F));
                     scene.allow(tolerance::kFloat32);
                   }});
}

struct Scoring {
  std::string_view name;
  SoftmaxParameters parameters;
  Mask mask = Mask::none;
  Type mask_type = Type::f16;
  bool sinks = false;
  Form mask_form = Form::dense;
  int64_t mask_heads = 1;
};

void add_softmax(Cases& cases, const Rows& rows, const Scoring& scoring) {
  const auto build = [=](Scene& scene) {
    const auto [cells, tokens, heads, streams] = rows.shape;
    const ValueId x = rows.input(scene);
    const ValueId mask = make_mask(scene, scoring.mask, scoring.mask_type,
                                   {cells, tokens, scoring.mask_heads, streams}, scoring.mask_form);
    const ValueId sinks =
        scoring.sinks ? scene.input(Type::f32, dims(heads), Form::misaligned, 6) : kNoValue;
    scene.apply_into(rows.output(scene, x), Op::softmax, {x, mask, sinks},
                     Parameters::of(scoring.parameters));
  };
  cases.push_back({"softmax", fmt::format("{}, {}", rows.name(), scoring.name), build});
}

void add_softmaxes(Cases& cases) {
  for (const Rows& rows : arrangements_and_widths()) add_softmax(cases, rows, {"plain", {0.7F}});
  const std::vector<Scoring> scorings = {
      {"causal", {0.5F}, Mask::causal},
      {"sparse f32 mask", {1}, Mask::sparse, Type::f32},
      {"strided bf16 mask by head", {1}, Mask::sparse, Type::bf16, false, Form::strided, 3},
      {"dead rows", {1}, Mask::dead_rows},
      {"dead rows and sinks", {1}, Mask::dead_rows, Type::f32, true},
      {"sinks alone", {-1}, Mask::none, Type::f16, true},
      {"alibi", {1, 8}, Mask::distance},
      {"soft cap", {3, 0, 5}, Mask::causal},
      {"causal without a mask", {.visible = Visible::causal, .past = 20}},
      {"causal and masked", {.visible = Visible::causal, .past = -1}, Mask::sparse},
      {"scores that would overflow", {32}, Mask::causal},
  };
  for (const Scoring& scoring : scorings) {
    add_softmax(cases, {dims(45, 7, 6, 2)}, scoring);
    add_softmax(cases, {dims(1500, 2, 12)}, scoring);
  }
}

void add_rope(Cases& cases, const Rows& rows, const RopeVariant& variant, bool distant = false) {
  const auto build = [=](Scene& scene) {
    const ValueId x = rows.input(scene);
    const int64_t axes = variant.parameters.axes == RopeAxes::one ? 1 : 4;
    const ValueId positions =
        scene.reshape(make_positions(scene, rows.shape[2] * axes, distant ? 30000 : 24),
                      dims(rows.shape[2], axes));
    const ValueId divisors =
        variant.divisors ? scene.positive(Type::f32, dims(rows.shape[0] / 2)) : kNoValue;
    scene.apply_into(rows.output(scene, x), Op::rope, {x, positions, divisors},
                     Parameters::of(variant.parameters));
    if (distant) scene.allow(tolerance::kDistantRope);
  };
  cases.push_back({"rope",
                   fmt::format("{}, {}{}", rows.name(), variant.name, distant ? ", distant" : ""),
                   build});
}

void add_ropes(Cases& cases) {
  for (const Rows& rows : arrangements(dims(64, 3, 5, 2))) {
    add_rope(cases, rows, rope_variants(64)[0]);
    add_rope(cases, rows, rope_variants(64)[3]);
  }
  for (const int32_t head_size : {20, 80, 128, 576}) {
    for (const RopeVariant& variant : rope_variants(head_size)) {
      add_rope(cases, {dims(head_size, 7, head_size == 80 ? 1 : 9)}, variant);
    }
  }
  for (const RopeAxes axes : {RopeAxes::runs, RopeAxes::restarting, RopeAxes::interleaved}) {
    const std::array kNames = {"", "runs", "restarting runs", "interleaved"};
    const RopeParameters rope{
        .rotated = 72, .pairs = RopePairs::halves, .axes = axes, .sections = {9, 6, 7, 3}};
    add_rope(cases, {dims(80, 4, 5, 2)}, {kNames.at(static_cast<size_t>(axes)), rope, true});
  }
  add_rope(cases, {dims(64, 3, 5)}, {"backward", {.rotated = 64, .sense = RopeSense::backward}});
  add_rope(cases, {dims(128, 4, 140)}, rope_variants(128)[0], true);
  add_rope(cases, {dims(128, 4, 140)}, rope_variants(128)[6], true);
}

}  // namespace

void add_rowwise_cases(Cases& cases) {
  add_norms(cases, Op::rms_norm);
  add_norms(cases, Op::layer_norm);
  add_norms(cases, Op::l2_norm);
  add_softmaxes(cases);
  add_ropes(cases);
}

}  // namespace outboard::check
