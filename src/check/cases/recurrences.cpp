#include <cmath>

#include "check/cases/cases.h"

namespace outboard::check {
namespace {

struct Recurring {
  int64_t key_size;
  Shape values;  // Size, heads, tokens, sequences.
  int32_t snapshots = 1;
  Form form = Form::dense;
  bool varied = false;  // A bonus; or a decay for each element, and heads that share their keys.
  bool bad_id = false;
};

void build_recurrence(Scene& scene, Op op, const Recurring& use) {
  const int64_t d = use.key_size;
  const int64_t heads = use.values[1];
  const int64_t sequences = use.values[3];
  const auto between = [&](const Shape& shape, float least, float most) {
    return scene.input(Type::f32, shape, use.form,
                       [&](int64_t, int64_t) { return scene.random().uniform(least, most); });
  };
  const auto each_token = [&](int64_t columns, int64_t count) {
    return dims(columns, count, use.values[2], sequences);
  };
  // Vectors no longer than 1 keep the state from growing.
  const float reach = 1 / std::sqrt(static_cast<float>(d));
  const bool shares = use.varied && (op == Op::delta_rule || op == Op::selective_scan);
  const Shape keys = each_token(d, shares ? 2 : heads);
  Shape states =
      dims(d, use.values[0], heads, op == Op::selective_scan ? sequences + 1 : sequences);
  if (op == Op::linear_attention) std::swap(states[0], states[1]);
  Inputs in = kNoInputs;
  in[0] = between(states, -1, 1);
  in[1] = between(keys, -reach, reach);
  in[2] = between(keys, -reach, reach);
  in[3] = between(use.values, -1, 1);
  if (op == Op::linear_attention) {
    in[4] = between(keys, 0.5F, 1);
    if (use.varied) in[5] = between(dims(d, heads), -1, 1);
  } else if (op == Op::wkv7) {
    in[4] = between(keys, 0.5F, 1);
    in[5] = between(keys, -reach, reach);
    in[6] = between(keys, -reach, reach);
  } else if (op == Op::delta_rule) {
    in[4] = between(each_token(use.varied ? d : 1, heads), -0.5F, 0);
    in[5] = between(each_token(1, heads), 0, 1);
  } else {
    in[4] = between(dims(use.varied ? d : 1, heads), -0.5F, 0);
    in[5] = between(each_token(1, heads), -3, 3);
    in[6] = scene.input(Type::i32, dims(sequences), Form::dense, [&](int64_t sequence, int64_t) {
      return static_cast<double>(sequences - sequence + (use.bad_id ? 1 : 0));
    });
  }
  scene.store(op, {in[0], in[1], in[2], in[3], in[4], in[5], in[6]},
              Parameters::of(RecurrenceParameters{0.7F, use.snapshots}), Type::f32,
              use.form == Form::padded ? Form::misaligned : Form::dense);
  scene.allow(tolerance::kFloat32);
  scene.set_least_scale(0.25);
  if (use.bad_id) scene.expect_index_fault();
}

void add_recurring(Cases& cases, Op op, const Recurring& use) {
  const std::string name =
      fmt::format("keys of {}, values {}, {} states, {}{}{}", use.key_size, to_string(use.values),
                  use.snapshots, name_of(use.form), use.varied ? ", varied" : "",
                  use.bad_id ? ", an id out of range" : "");
  cases.push_back({std::string(op_info(op).name), name,
                   [=](Scene& scene) { build_recurrence(scene, op, use); }});
}

}  // namespace

void add_recurrence_cases(Cases& cases) {
  const std::vector<Recurring> uses = {
      {128, dims(128, 4, 1, 1)},
      {64, dims(64, 2, 33, 2)},
      {16, dims(1, 70, 9, 3), 1, Form::permuted},
      {256, dims(20, 2, 5, 1), 3},
      {80, dims(24, 6, 2, 2), 4, Form::permuted},
      {37, dims(5, 4, 6, 2), 2, Form::padded},
      {1, dims(3, 2, 4, 1)},
  };
  for (const Op op : {Op::linear_attention, Op::wkv7, Op::delta_rule, Op::selective_scan}) {
    for (Recurring use : uses) {
      add_recurring(cases, op, use);
      use.varied = true;
      if (op != Op::wkv7) add_recurring(cases, op, use);
    }
  }
  add_recurring(cases, Op::selective_scan,
                {.key_size = 16, .values = dims(8, 2, 3, 2), .bad_id = true});
}

}  // namespace outboard::check
