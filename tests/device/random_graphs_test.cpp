#include "device/devices.h"
#include "support/random_graph.h"
#include "support/strict_device.h"

namespace outboard::check {
namespace {

void check_random_graphs(Checker& checker, uint64_t count, bool exact) {
  Findings findings;
  int checked = 0;
  int fused = 0;
  for (uint64_t seed = 0; seed < count; ++seed) {
    const std::string name = fmt::format("seed {}.", seed);
    if (!is_selected(name)) continue;
    Trial trial = random_graph(seed);
    if (exact) trial.tolerance = tolerance::kExact;
    const Finding finding = checker.check(trial);
    ++checked;
    if (finding.fused_steps < finding.unfused_steps) ++fused;
    if (!findings.add(name, finding)) break;
  }
  findings.report();
  if (!checker.pool()->device().patterns().empty()) {
    EXPECT_GE(fused, checked / 10) << "these graphs hardly exercise fusion";
  }
}

[[maybe_unused]] const bool kRandomGraphsRegistered = [] {
  add_device_test("random_graphs",
                  [](Checker& checker) { check_random_graphs(checker, 150, false); });
  return true;
}();

// With the reference's own kernels, whatever the planner fuses or moves must not change a bit.
TEST(Planner, KeepsTheMeaningOfRandomGraphs) {
  DeviceLedger ledger;
  Checker checker(open_strict_device(ledger));
  check_random_graphs(checker, 200, true);
}

}  // namespace
}  // namespace outboard::check
