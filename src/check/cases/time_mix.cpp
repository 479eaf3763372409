// The pieces of an RWKV-7 layer that devices fuse, as the model's own graph and llama.cpp's have
// them, and the near misses that they must not fuse.
#include "check/cases/cases.h"

namespace outboard::check {
namespace {

struct Mixing {
  int64_t width;
  int64_t tokens;
  int64_t sequences;
  bool in_place = true;  // States lie apart and are replaced; or else they are copied, densely.
  Form form = Form::dense;
  int reread = -1;        // The intermediate result that is also read afterwards.
  bool wasteful = false;  // The mixes, or the new state, go to a temporary that nothing reads.
};

class MixingLayer {
 public:
  MixingLayer(Scene& scene, const Mixing& use)
      : scene_(scene), use_(use), flat_(dims(use.width, use.tokens * use.sequences)) {
    scene.allow(tolerance::kFloat32);
  }

  void shift(int64_t mixes) {
    const Shape by_sequence = dims(use_.width, use_.tokens, use_.sequences);
    const ValueId u = affine(step(Op::layer_norm, {per_token()}, with_epsilon()));
    const ValueId current = scene_.reshape(u, by_sequence);
    const ValueId carried = states(dims(use_.width, 1, use_.sequences), 2);
    ValueId previous = carried;
    if (use_.tokens > 1 || !use_.in_place) {
      previous = scene_.temporary(Type::f32, by_sequence);
      scene_.apply_into(rows(previous, 0, 1), Op::copy, {carried});
      if (const int64_t earlier = use_.tokens - 1; earlier > 0)
        scene_.apply_into(rows(previous, 1, earlier), Op::copy, {rows(current, 0, earlier)});
    }
    ValueId moves = step(Op::subtract, {previous, current});
    PadParameters repeat{.border = Border::wrap};
    repeat.axes[3].after = static_cast<int32_t>(mixes - 1);
    if (mixes > 1) moves = step(Op::pad, {moves}, Parameters::of(repeat));
    moves = step(Op::multiply, {moves, scene_.weight(Type::f32, dims(use_.width, 1, 1, mixes))});
    if (use_.wasteful) {
      step(Op::add, {moves, current});
    } else {
      scene_.store(Op::add, {moves, current});
    }
    if (!use_.in_place) scene_.store(Op::copy, {u});
    keep(carried, rows(current, use_.tokens - 1, 1));
  }

  // The low-rank matrices take their types in turn.
  void project(Type wide, const std::array<Type, 2>& narrow, const std::array<int64_t, 4>& ranks) {
    const ValueId mixes = scene_.input(Type::f32, dims(use_.width, 7 * flat_[1]), use_.form);
    int64_t taken = 0;
    const auto next_mix = [&] { return rows(mixes, taken++ * flat_[1], flat_[1]); };
    const auto matrix = [&](Type type, int64_t columns, int64_t count) {
      scene_.allow(tolerance::of_product(type));
      return scene_.matrix(type, columns, count);
    };
    for (size_t pair = 0; pair < ranks.size(); ++pair) {
      if (pair < 3) scene_.store(Op::matmul, {matrix(wide, use_.width, use_.width), next_mix()});
      const Type type = narrow.at(pair % 2);
      ValueId hidden = step(Op::matmul, {matrix(type, use_.width, ranks.at(pair)), next_mix()});
      if (pair == 0 || pair == 3)
        hidden = unary(pair == 0 ? Function::tanh : Function::sigmoid, hidden);
      scene_.store(Op::matmul, {matrix(type, ranks.at(pair), use_.width), hidden});
    }
  }

  void update(int64_t head_size, bool leans) {
    const Shape by_head = dims(head_size, use_.width / head_size, use_.tokens, use_.sequences);
    const auto heads = [&](ValueId x) { return scene_.reshape(x, by_head); };
    const auto biased_sigmoid = [&] {
      return unary(Function::sigmoid, step(Op::add, {per_token(), per_channel()}));
    };
    const ValueId decay = unary(
        Function::exp, step(Op::scale, {biased_sigmoid()}, Parameters::of(ScaleParameters{-0.6F})));
    const ValueId rate = biased_sigmoid();
    const ValueId plain_key = per_token();
    const ValueId share = multiply(plain_key, per_channel());
    const ValueId key =
        step(Op::add, {plain_key, step(Op::subtract, {multiply(rate, share), share})});
    ValueId value = per_token();
    if (leans) {
      const ValueId difference = step(Op::subtract, {per_token(), value});
      value = step(Op::add, {value, multiply(difference, biased_sigmoid())});
    }
    const ValueId removal =
        step(Op::l2_norm, {heads(multiply(plain_key, per_channel()))}, with_epsilon(1e-12F));
    const ValueId negated = unary(Function::negate, removal);
    const ValueId replacement = multiply(removal, heads(rate));
    const ValueId receptance = heads(per_token());
    const Shape matrices = dims(head_size, head_size, by_head[1], use_.sequences);
    const ValueId before = states(matrices, 3);
    const ValueId updated =
        step(Op::wkv7,
             {before, receptance, heads(key), heads(value), heads(decay), negated, replacement},
             Parameters::of(RecurrenceParameters{}));
    keep(use_.wasteful ? scene_.temporary(Type::f32, matrices) : before,
         scene_.reshape(rows(updated, flat_[1], head_size * use_.sequences), matrices));
    ValueId y = step(Op::layer_norm, {heads(rows(updated, 0, flat_[1]))}, with_epsilon(64e-5F));
    y = affine(scene_.reshape(y, flat_));
    const ValueId match = multiply(heads(key), receptance);
    const ValueId terms = multiply(match, scene_.weight(Type::f32, dims(head_size, by_head[1])));
    const ValueId bonus = step(Op::reduce, {terms}, Parameters::of(ReduceParameters{}));
    y = step(Op::add, {y, scene_.reshape(multiply(heads(value), bonus), flat_)});
    scene_.store(Op::multiply, {y, per_token()});
  }

  void rectify(Type type, bool squared) {
    scene_.allow(tolerance::of_product(type));
    const ValueId input = per_token();
    ValueId x = step(Op::matmul, {scene_.matrix(type, use_.width, 4 * use_.width), input});
    scene_.store(Op::matmul, {scene_.matrix(type, use_.width, use_.width), input});  // Has none.
    if (squared) x = unary(Function::relu, x);
    scene_.store(Op::unary, {x}, with(squared ? Function::square : Function::relu));
  }

  void finish() {
    if (reread_ != kNoValue) scene_.store(Op::copy, {reread_});
  }

 private:
  ValueId step(Op op, std::initializer_list<ValueId> inputs, const Parameters& parameters = {}) {
    const ValueId result = scene_.apply(op, inputs, parameters);
    if (steps_++ == use_.reread) reread_ = result;
    return result;
  }
  ValueId unary(Function function, ValueId x) { return step(Op::unary, {x}, with(function)); }
  ValueId multiply(ValueId a, ValueId b) { return step(Op::multiply, {a, b}); }
  ValueId affine(ValueId x) {
    const ValueId scaled = multiply(x, per_channel());
    return step(Op::add, {scaled, per_channel()});
  }
  ValueId per_token() { return scene_.input(Type::f32, flat_, use_.form); }
  ValueId per_channel() { return scene_.weight(Type::f32, dims(use_.width)); }

  ValueId rows(ValueId x, int64_t first, int64_t count) {
    Layout part = scene_.layout(x);
    part.shape[1] = count;
    return scene_.subview(x, first * part.strides[1], part);
  }

  ValueId states(const Shape& shape, int sequence_axis) {
    if (!use_.in_place) return scene_.input(Type::f32, shape);
    Shape roomy = shape;
    ++roomy.at(sequence_axis - 1);
    const ValueId all = scene_.input(Type::f32, roomy);
    return scene_.subview(all, 0, {Type::f32, shape, scene_.layout(all).strides});
  }

  void keep(ValueId before, ValueId after) {
    const Shape shape = scene_.layout(before).shape;
    scene_.apply_into(use_.in_place ? before : scene_.output(Type::f32, shape), Op::copy, {after});
  }

  Scene& scene_;
  Mixing use_;
  Shape flat_;
  int steps_ = 0;
  ValueId reread_ = kNoValue;
};

void add_mixing(Cases& cases, const char* group, const std::string& name, const Mixing& use,
                const std::function<void(MixingLayer&)>& build) {
  std::string full = fmt::format("{}, {} x {} x {}, {}{}", name, use.width, use.tokens,
                                 use.sequences, name_of(use.form), use.in_place ? "" : ", copied");
  if (use.reread >= 0) full += fmt::format(", result {} reread", use.reread);
  if (use.wasteful) full += ", a result unread";
  cases.push_back({group, full, [=](Scene& scene) {
                     MixingLayer layer(scene, use);
                     build(layer);
                     layer.finish();
                   }});
}

// With a near miss for each of some intermediate results, and one that is misaligned.
std::vector<Mixing> with_near_misses(std::vector<Mixing> uses, std::initializer_list<int> rereads) {
  for (const int reread : rereads) uses.push_back({128, 3, 2, true, Form::dense, reread});
  uses.push_back({128, 3, 2, true, Form::misaligned});
  uses.push_back({.width = 128, .tokens = 3, .sequences = 2, .wasteful = true});
  return uses;
}

void add_shift_cases(Cases& cases) {
  const std::vector<Mixing> uses = {{2560, 1, 1},      {768, 1, 5},        {1028, 7, 3},
                                    {64, 1, 2, false}, {132, 5, 2, false}, {4, 2, 1},
                                    {30, 2, 2}};
  for (const Mixing& use : with_near_misses(uses, {0, 2, 3})) {
    for (const int64_t mixes : {1, 6, 7}) {
      add_mixing(cases, "fused_token_shift", fmt::format("{} mixes", mixes), use,
                 [=](MixingLayer& layer) { layer.shift(mixes); });
    }
  }
}

void add_projection_cases(Cases& cases) {
  const auto add = [&](const Mixing& use, Type wide, const std::array<Type, 2>& narrow,
                       const std::array<int64_t, 4>& ranks) {
    add_mixing(cases, "fused_projections",
               fmt::format("{} with {} and {} of rank {}", name_of(wide), name_of(narrow[0]),
                           name_of(narrow[1]), to_string(ranks)),
               use, [=](MixingLayer& layer) { layer.project(wide, narrow, ranks); });
  };
  using enum Type;
  add({1184, 1, 1}, q8_0, {f16, f16}, {96, 96, 64, 320});
  add({256, 1, 1}, q4_k, {f32, f16}, {64, 64, 32, 128});
  add({288, 1, 1}, q8_0, {bf16, q8_0}, {32, 32, 32, 64});
  for (const int64_t tokens : {3, 11, 70})
    add({328, tokens, 1}, f16, {f16, f16}, {24, 136, 8, 160});
  for (const Mixing& use : with_near_misses({{136, 1, 1}, {264, 19, 1}}, {0, 1, 4}))
    add(use, f32, {f32, f32}, {24, 16, 12, 56});
  for (const int64_t tokens : {1, 5}) {
    for (const bool squared : {false, true}) {
      add_mixing(cases, "fused_projections", squared ? "squared relu" : "relu", {96, tokens, 1},
                 [=](MixingLayer& layer) { layer.rectify(q8_0, squared); });
    }
  }
}

void add_update_cases(Cases& cases) {
  const auto add = [&](const Mixing& use, int64_t head_size, bool leans) {
    add_mixing(cases, "fused_head_update",
               fmt::format("heads of {}{}", head_size, leans ? ", leaning" : ""), use,
               [=](MixingLayer& layer) { layer.update(head_size, leans); });
  };
  const std::vector<Mixing> uses = {{192, 1, 1},        {128, 1, 3},  {64, 8, 1},
                                    {128, 9, 2},        {64, 43, 1},  {64, 1, 2, false},
                                    {128, 5, 2, false}, {128, 67, 1}, {320, 64, 7}};
  for (const Mixing& use : with_near_misses(uses, {3, 9, 19})) {
    for (const bool leans : {false, true}) add(use, 64, leans);
  }
  add({128, 3, 2}, 32, /*leans=*/true);
}

}  // namespace

void add_time_mix_cases(Cases& cases) {
  add_shift_cases(cases);
  add_projection_cases(cases);
  add_update_cases(cases);
}

}  // namespace outboard::check
