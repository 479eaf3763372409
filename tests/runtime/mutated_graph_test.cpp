// Validation is the one gate: whatever passes it must run inside its own memory.
#include "check/cases/cases.h"
#include "check/checker.h"
#include "device/cpu/cpu_device.h"
#include "runtime/fixture.h"
#include "support/random_graph.h"

namespace outboard::check {
namespace {

int64_t mutated(Random& random, int64_t number) {
  const auto bits = static_cast<uint64_t>(number);
  return static_cast<int64_t>(random.pick<uint64_t>(
      {0, 1, bits + 1, bits - 1, bits + 4, bits * 2, bits / 2, bits + 256, -bits, INT32_MAX,
       bits + (uint64_t{1} << 32), uint64_t{1} << 62, UINT64_MAX}));
}

void mutate(Random& random, Graph& graph) {
  Node& node = graph.nodes[random.below(std::ssize(graph.nodes))];
  const auto any_value = [&] {
    return static_cast<ValueId>(random.below(std::ssize(graph.values)));
  };
  Value& value = graph.values[any_value()];
  const int64_t axis = random.below(kRank);
  switch (random.below(10)) {
    case 0: value.offset = mutated(random, value.offset); break;
    case 1: value.layout.shape[axis] = mutated(random, value.layout.shape[axis]); break;
    case 2: value.layout.strides[axis] = mutated(random, value.layout.strides[axis]); break;
    case 3: value.layout.type = random.pick(all_types()).type; break;
    case 4: value = graph.values[any_value()]; break;
    case 5: node.op = random.pick(all_ops()).op; break;
    case 6: node.inputs[axis] = random.one_in(4) ? kNoValue : any_value(); break;
    case 7: node.output = any_value(); break;
    case 8: std::swap(node, graph.nodes[random.below(std::ssize(graph.nodes))]); break;
    default: node.parameters.words[axis] = mutated(random, node.parameters.words[axis]);
  }
}

// The strict device throws at any tensor outside its allocations; sanitizers watch the CPU.
void run_mutants(std::unique_ptr<Device> device) {
  LocalWorkspace workspace(std::make_shared<Engine>(std::move(device)));
  std::vector<Trial> originals;
  for (const Case& entry : all_cases()) {
    if (entry.group.starts_with("attention_d") || entry.group.starts_with("fused")) continue;
    if (entry.group.starts_with("matmul") && !entry.group.ends_with("q8_0")) continue;
    if (Trial trial = entry.trial(); trial.data.size() < 40000) originals.push_back(trial);
  }
  int ran = 0;
  constexpr int kMutants = 6000;
  for (uint64_t seed = 0; seed < kMutants; ++seed) {
    Random random(seed);
    Trial trial = seed % 8 == 0 ? random_graph(seed + 1) : random.pick(originals);
    for (int64_t count = random.between(1, 3); count > 0; --count) mutate(random, trial.graph);
    try {
      LoadedTrial loaded(workspace, trial);
      ++ran;
      loaded.run();
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::invalid_argument) << seed << ": " << error.what();
    }
  }
  EXPECT_GT(ran, kMutants / 10);
  EXPECT_LT(ran, kMutants * 9 / 10);
}

TEST(MutatedGraphs, AreRefusedOrStayInsideTheirMemory) {
  DeviceLedger ledger;
  run_mutants(open_strict_device(ledger));
}

TEST(MutatedGraphs, AreRefusedOrRunOnTheFastKernels) { run_mutants(cpu::open_device()); }

}  // namespace
}  // namespace outboard::check
