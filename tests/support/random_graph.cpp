#include "support/random_graph.h"

#include <algorithm>

#include "check/cases/cases.h"

namespace outboard::check {
namespace {

constexpr int64_t kWidth = 256;
constexpr int64_t kHeadSize = 64;
constexpr int64_t kHeads = kWidth / kHeadSize;
constexpr int64_t kSlots = 4;

// No operation here enlarges an error much, or jumps, so errors add up and values stay near 1.
class Generator {
 public:
  explicit Generator(uint64_t seed)
      : scene_(seed),
        random_(scene_.random()),
        precise_(seed % 2 == 0),
        shape_(dims(kWidth, random_.pick({1, 1, 1, 2, 5, 9, 20}))),
        arena_(scene_.input(Type::f32, dims(kWidth, tokens() * kSlots))),
        results_{slot()} {}

  Trial run() {
    for (int64_t pieces = random_.between(2, 6); pieces > 0; --pieces) {
      (this->*random_.pick({&Generator::chain, &Generator::chain, &Generator::residual,
                            &Generator::feed_forward, &Generator::attend, &Generator::shuffle}))();
      if (random_.one_in(2)) scene_.store(Op::copy, {results_.back()});
    }
    scene_.store(Op::add, {results_.back(), operand()});
    scene_.allow(4 * tolerance::kFloat32);
    scene_.set_least_scale(1);
    return scene_.finish_trial();
  }

 private:
  int64_t tokens() const { return shape_[1]; }

  // Every element of the arena is a finite float at all times, so any view of it can be read.
  ValueId slot() {
    const Layout layout = Layout::dense(Type::f32, shape_);
    const int64_t elements = layout.elements();
    const int64_t first = random_.one_in(4)
                              ? random_.below(elements * (kSlots - 1)) & -random_.pick({1, 64})
                              : random_.below(kSlots) * elements;
    return scene_.subview(arena_, first * sizeof(float), layout);
  }

  ValueId operand() {
    if (random_.one_in(3)) return slot();
    return random_.one_in(4) ? random_.pick(results_) : results_.back();
  }

  ValueId emit(Op op, std::initializer_list<ValueId> inputs, const Parameters& parameters = {},
               bool by_heads = false) {
    if (random_.one_in(8)) {
      scene_.apply_into(slot(), Op::unary, {operand()}, with(Function::tanh));
    }
    const ValueId result = random_.one_in(5) ? scene_.apply_into(by_heads ? heads(slot()) : slot(),
                                                                 op, inputs, parameters)
                                             : scene_.apply(op, inputs, parameters);
    return results_.emplace_back(scene_.reshape(result, shape_));
  }

  ValueId heads(ValueId x) { return scene_.reshape(x, dims(kHeadSize, kHeads, tokens())); }
  ValueId row() { return scene_.weight(Type::f32, dims(kWidth)); }

  ValueId norm(ValueId x) {
    const Op op = random_.one_in(4) ? Op::layer_norm : Op::rms_norm;
    return emit(Op::multiply, {emit(op, {x}, with_epsilon(0.5F)), row()});
  }

  ValueId project(ValueId x) {
    const Type type = precise_ ? Type::f32 : random_.pick(real_types());
    scene_.allow(2 * tolerance::of_product(type));
    const ValueId product = emit(Op::matmul, {scene_.matrix(type, kWidth, kWidth), x});
    return random_.one_in(4) ? emit(Op::add, {product, row()}) : product;
  }

  void chain() {
    ValueId x = operand();
    for (int64_t links = random_.between(1, 6); links > 0; --links) {
      switch (random_.below(5)) {
        case 0: x = emit(Op::add, {x, operand()}); break;
        case 1: x = emit(Op::subtract, {slot(), x}); break;
        case 2: x = emit(Op::multiply, {x, row()}); break;
        case 3: x = emit(Op::scale, {x}, Parameters::of(ScaleParameters{-0.8F, 0.1F})); break;
        default: x = emit(Op::unary, {x}, with(random_.pick({Function::silu, Function::abs})));
      }
    }
  }

  void residual() { emit(Op::add, {project(operand()), operand()}); }

  void feed_forward() {
    const ValueId x = operand();
    const ValueId normal = norm(x);
    const ValueId gated = emit(Op::gated, {project(normal), project(normal)}, with(Function::silu));
    emit(Op::add, {project(gated), x});
  }

  void attend() {
    const int64_t cells = tokens() + random_.below(40);
    const Type cache_type = precise_ ? Type::f32 : Type::f16;
    scene_.allow(tolerance::of_product(cache_type));
    const ValueId positions = make_positions(scene_, tokens(), 24);
    const ValueId ids = scene_.ids(Type::i64, dims(tokens()), random_.distinct(tokens(), cells));
    const RopeParameters rope = random_.pick(rope_variants(kHeadSize)).parameters;
    const auto turn = [&](ValueId x) {
      return emit(Op::rope, {heads(x), positions}, Parameters::of(rope), true);
    };
    const auto cached = [&](ValueId x) {
      const ValueId cache = scene_.input(cache_type, dims(kWidth, cells));
      scene_.apply_into(cache, Op::set_rows, {x, ids});
      return scene_.permute(scene_.reshape(cache, dims(kHeadSize, kHeads, cells)), {0, 2, 1, 3});
    };
    const ValueId normal = norm(operand());
    const ValueId q = scene_.permute(heads(turn(project(normal))), {0, 2, 1, 3});
    const ValueId k = cached(turn(project(normal)));
    const ValueId v = cached(project(normal));
    const ValueId mask = make_mask(scene_, Mask::causal, Type::f16, dims(cells, tokens()));
    emit(Op::attention, {q, k, v, mask}, Parameters::of(SoftmaxParameters{0.125F}), true);
  }

  void shuffle() {
    const ValueId x = operand();
    if (random_.one_in(2)) {
      const auto order = random_.distinct(tokens(), tokens());
      emit(Op::get_rows, {x, scene_.ids(Type::i32, dims(tokens()), order)});
    } else {
      results_.push_back(
          scene_.apply_into(slot(), Op::copy, {scene_.permute(heads(x), {1, 0, 2, 3})}));
    }
  }

  Scene scene_;
  Random& random_;
  bool precise_;
  Shape shape_;
  ValueId arena_;
  std::vector<ValueId> results_;  // All of shape_.
};

}  // namespace

Trial random_graph(uint64_t seed) { return Generator(seed).run(); }

}  // namespace outboard::check
