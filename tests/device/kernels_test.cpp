// Runs the table of cases on every device, as one test for each group:
//
//     OUTBOARD_TEST_DEVICE=gpu device_test --gtest_brief=1 --gtest_filter='*.matmul_q4_k'
//
// OUTBOARD_TEST_CASE narrows a group to the cases whose names contain it.
#include <algorithm>
#include <set>

#include "check/cases/cases.h"
#include "device/devices.h"

namespace outboard::check {
namespace {

const Cases& table() {
  static const Cases cases = all_cases();
  return cases;
}

void check_group(Checker& checker, const std::string& group) {
  Findings findings;
  for (const Case& entry : table()) {
    if (entry.group != group || !is_selected(entry.name)) continue;
    if (!findings.add(entry.name, checker.check(entry.trial()))) break;
  }
  findings.report();
}

bool register_groups() {
  std::set<std::string> seen;
  for (const Case& entry : table()) {
    if (!seen.insert(entry.group).second) continue;
    add_device_test(entry.group, [&entry](Checker& checker) { check_group(checker, entry.group); });
  }
  return true;
}

[[maybe_unused]] const bool kRegistered = register_groups();

TEST(Table, HasAGroupForEveryOperation) {
  for (const OpInfo& op : all_ops()) {
    const auto covers = [&](const Case& entry) { return entry.group.starts_with(op.name); };
    EXPECT_TRUE(std::ranges::any_of(table(), covers)) << op.name;
  }
}

}  // namespace
}  // namespace outboard::check
