#include <gtest/gtest.h>

#include <string>

#include "graph/builder.h"
#include "plan/plan.h"
#include "plan/trace.h"

namespace outboard {
namespace {

template <Op... kAccepted>
bool is(const Candidate& candidate) {
  return ((candidate.node.op == kAccepted) || ...);
}

// x = layer_norm(input), y = softmax(x) * x, and then perhaps y / clamp(y).
void trace_diamond(Trace& trace) {
  const Link x = trace.take(0, Op::layer_norm, {});
  if (!x) return;
  trace.may_store();
  const Link soft = trace.take(1, Op::softmax, {x});
  if (!soft) return;
  const Link y = trace.take(2, Op::multiply, {soft, x});
  if (!y) return;
  trace.may_end();
  const Link bound = trace.take(3, Op::clamp, {y});
  if (bound && trace.take(4, Op::divide, {y, bound})) trace.may_end();
}

// The running sum of a state, which must be stored, and then its copy into that state.
void trace_update(Trace& trace) {
  const Link sums = trace.take(0, Op::running_sum, {});
  if (!sums) return;
  trace.must_store();
  if (!trace.take(1, Op::copy, {sums.in_any_shape()})) return;
  trace.may_replace(*sums.node);
  trace.may_end();
}

const std::vector<Pattern> kPatterns = {
    {.id = 3, .trace = trace_update},
    {.id = 2, .trace = trace_diamond},
    {0, {}, {{is<Op::add, Op::scale, Op::rms_norm>, true, 3}}},
    {1,
     {{is<Op::rms_norm>, true}, {is<Op::scale>}},
     {{is<Op::matmul>, true}, {is<Op::scale>}, {is<Op::add>}},
     3,
     is<Op::gated>},
};

class Fuse : public testing::Test, protected GraphBuilder {
 protected:
  /// Sixteen floats, which take 64 bytes.
  ValueId at(uint64_t offset) { return view(1, offset, Layout::dense(Type::f32, {4, 4, 1, 1})); }
  ValueId fresh() { return at(next_ += 64); }
  ValueId product(ValueId x) { return apply(Op::matmul, {fresh(), x}); }

  /// Like "0 1 < 2 | 3 > 4; 5": a head, two branches and their join, then a node alone.
  std::string steps() {
    std::string text;
    const auto list = [&](const std::vector<StepNode>& chain, const char* after) {
      for (const StepNode& member : chain) text += std::to_string(member.index) + " ";
      if (!chain.empty()) text += after;
    };
    plan = make_plan(finish(), kPatterns);
    for (const Step& step : plan.steps) {
      if (!text.empty()) text += "; ";
      list(step.head, "< ");
      for (const auto& branch : step.branches) list(branch, "| ");
      text.resize(text.size() - 3);
      if (step.join) text += " > " + std::to_string(step.join->index);
    }
    return text;
  }

  Plan plan;  ///< The one that `steps` last described.

 private:
  uint64_t next_ = 1000;
};

TEST_F(Fuse, AChainEndsAtItsLimit) {
  ValueId x = fresh();
  for (int i = 0; i < 4; ++i) x = apply(Op::scale, {x});
  apply_into(fresh(), Op::add, {fresh(), x});
  EXPECT_EQ(steps(), "0 1 2; 3 4");
}

TEST_F(Fuse, AResultThatMustBeStoredEndsAChain) {
  apply(Op::scale, {apply_into(fresh(), Op::scale, {fresh()})});
  EXPECT_EQ(steps(), "0; 1") << "in a buffer";
  const ValueId twice = apply(Op::scale, {fresh()});
  apply(Op::add, {twice, twice});
  EXPECT_EQ(steps(), "0; 1") << "read twice";
  apply(Op::scale, {apply(Op::scale, {fresh()}, {}, Type::f16)});
  EXPECT_EQ(steps(), "0; 1") << "rounded";
  apply(Op::scale, {permute(apply(Op::scale, {fresh()}), {1, 0, 2, 3})});
  EXPECT_EQ(steps(), "0; 1") << "read in another order";
  apply(Op::scale, {reshape(apply(Op::scale, {fresh()}), {16, 1, 1, 1})});
  EXPECT_EQ(steps(), "0 1") << "merely reshaped";
}

TEST_F(Fuse, ANodePassesAnotherOnlyIfTheyShareNoByte) {
  // The add reads bytes 0 to 63 and writes 200 to 263.
  const auto around_copy = [&](uint64_t to, uint64_t from) {
    const ValueId x = apply(Op::scale, {fresh()});
    apply_into(at(to), Op::copy, {at(from)});
    apply_into(at(200), Op::add, {x, at(0)});
    return steps();
  };
  EXPECT_EQ(around_copy(64, 264), "0 2; 1");
  EXPECT_EQ(around_copy(136, 0), "0 2; 1");
  EXPECT_EQ(around_copy(60, 500), "0; 1; 2") << "it reads what the copy writes";
  EXPECT_EQ(around_copy(500, 260), "0; 1; 2") << "it writes what the copy reads";
  EXPECT_EQ(around_copy(140, 500), "0; 1; 2") << "both write";
}

TEST_F(Fuse, AStepDoesNotWriteOverWhatItReads) {
  apply_into(at(4), Op::scale, {apply(Op::rms_norm, {at(0)})});
  EXPECT_EQ(steps(), "0; 1");
}

TEST_F(Fuse, AHeadFeedsBranchesThatJoin) {
  const ValueId normal = apply(Op::scale, {apply(Op::rms_norm, {fresh()})});
  const ValueId up = product(normal);
  const ValueId gate = apply(Op::add, {product(normal), fresh()});
  apply_into(fresh(), Op::gated, {gate, up});

  EXPECT_EQ(steps(), "0 1 < 2 | 3 4 > 5");
  EXPECT_EQ(plan.steps[0].join->chained_input, 1);
  EXPECT_EQ(plan.scratch.bytes, 0);
}

TEST_F(Fuse, AHeadIsStoredUnlessAllItsReadersAreBranches) {
  ValueId normal = apply(Op::rms_norm, {fresh()});
  for (int i = 0; i < 4; ++i) product(normal);
  EXPECT_EQ(steps(), "0; 1 | 2 | 3; 4");
  normal = apply(Op::rms_norm, {fresh()});
  product(normal);
  apply(Op::copy, {normal});
  EXPECT_EQ(steps(), "0; 1; 2");
}

TEST_F(Fuse, BranchesDoNotDependOnEachOther) {
  product(product(fresh()));
  EXPECT_EQ(steps(), "0; 1");
}

class Traced : public Fuse {
 protected:
  void begin(ValueId input) {
    x = apply(Op::layer_norm, {input});
    soft = apply(Op::softmax, {x});
    y = apply(Op::multiply, {soft, x});
  }
  void end(ValueId result) { apply_into(result, Op::divide, {y, apply(Op::clamp, {y})}); }

  ValueId x = kNoValue;
  ValueId soft = kNoValue;
  ValueId y = kNoValue;
};

TEST_F(Traced, StoresOnlyWhatIsReadOutside) {
  begin(fresh());
  end(fresh());
  EXPECT_EQ(steps(), "0 1 2 3 4");
  EXPECT_EQ(plan.steps[0].branches[0][3].role, 3);
  EXPECT_EQ(plan.scratch.bytes, 0);

  begin(fresh());
  apply_into(fresh(), Op::copy, {x});
  end(fresh());
  EXPECT_EQ(steps(), "0 1 2 4 5; 3");
  EXPECT_EQ(plan.scratch.bytes, kScratchAlignment);
}

TEST_F(Traced, EndsBeforeAResultThatItCannotStore) {
  begin(fresh());
  end(fresh());
  apply(Op::copy, {y});
  EXPECT_EQ(steps(), "0 1 2; 3; 4; 5");
  begin(fresh());
  apply(Op::copy, {soft});
  EXPECT_EQ(steps(), "0; 1; 2; 3");
}

TEST_F(Traced, EndsBeforeAHazard) {
  begin(at(0));
  end(at(60));
  EXPECT_EQ(steps(), "0 1 2; 3; 4") << "it writes what the step reads";
  begin(fresh());
  apply(Op::copy, {at(0)});
  end(at(60));
  EXPECT_EQ(steps(), "0 1 2; 3; 4; 5") << "it writes what a node that it passes reads";
  begin(fresh());
  apply(Op::divide, {y, apply_into(y, Op::clamp, {y})});
  EXPECT_EQ(steps(), "0 1 2; 3; 4") << "its input has been overwritten";
}

TEST_F(Traced, ReplacesOnlyTheVeryViewThatItRead) {
  const auto update = [&](ValueId to) {
    apply_into(to, Op::copy, {reshape(apply(Op::running_sum, {at(0)}), {2, 8, 1, 1})});
  };
  update(at(0));
  EXPECT_EQ(steps(), "0 1");
  EXPECT_EQ(plan.scratch.bytes, kScratchAlignment) << "the sums pass through memory";
  update(at(4));
  EXPECT_EQ(steps(), "0; 1");
  update(permute(at(0), {1, 0, 2, 3}));
  EXPECT_EQ(steps(), "0; 1");
}

TEST_F(Fuse, EmptyNodesGoAndDisturbedInputsAreCopied) {
  apply(Op::copy, {view(1, 0, Layout::dense(Type::f32, {4, 0, 1, 1}))});
  apply_into(at(0), Op::unary, {at(0)});
  EXPECT_EQ(steps(), "0");
  apply_into(at(4), Op::unary, {at(0)});
  EXPECT_EQ(steps(), "0; 1");
  apply_into(at(0), Op::matmul, {fresh(), at(0)});
  EXPECT_EQ(steps(), "0; 1");
}

}  // namespace
}  // namespace outboard
