#include "cli/device_check.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <chrono>

#include "base/version.h"
#include "check/cases/cases.h"
#include "check/checker.h"
#include "cli/json.h"
#include "client/open_workspace.h"
#include "device/local_devices.h"

namespace outboard::cli {
namespace {

constexpr size_t kDetailedFailures = 5;

struct FailedCase {
  std::string name;
  std::string problem;
};

struct CheckOutcome {
  std::string device;
  size_t passed = 0;
  size_t not_run = 0;  // After a failure that took the device down.
  std::vector<FailedCase> failures;
  double worst_margin = 0;  // Among the cases that passed.
  double seconds = 0;
};

std::vector<std::string> devices_to_check(std::string_view list) {
  std::vector<std::string> names =
      list.empty() ? std::vector<std::string>{} : split_device_list(list);
  for (const std::string& name : names) {
    require(is_local_device_name(name), "--check tests this machine's devices: run it where {} is",
            name);
  }
  if (!names.empty()) return names;
  const LocalDevices local = list_local_devices();
  if (!local.note.empty()) fmt::print(stderr, "no local GPU: {}\n", local.note);
  for (const DeviceInfo& device : local.devices) {
    if (device.kind != DeviceKind::cpu || names.empty()) names.push_back(device.name);
  }
  return names;
}

void show_progress(size_t done, size_t total) {
  constexpr size_t kWidth = 40;
  if (isatty(STDERR_FILENO) == 0) return;
  if (done == total) {
    fmt::print(stderr, "\r\x1b[K");
    return;
  }
  fmt::print(stderr, "\r[{:{}}] {} of {}", std::string(kWidth * done / total, '#'), kWidth, done,
             total);
}

CheckOutcome check_device(const std::string& name, const check::Cases& cases) {
  const auto start = std::chrono::steady_clock::now();
  check::Checker checker(open_local_device(name).device);
  CheckOutcome outcome{checker.engine()->device().summary()};
  size_t done = 0;
  for (bool lost = false; done < cases.size() && !lost; ++done) {
    show_progress(done, cases.size());
    const check::Finding finding = checker.check(cases[done].trial());
    lost = finding.device_lost;
    if (finding.problem.empty()) {
      ++outcome.passed;
      outcome.worst_margin = std::max(outcome.worst_margin, finding.margin);
    } else {
      outcome.failures.push_back({cases[done].group + ": " + cases[done].name, finding.problem});
    }
  }
  show_progress(cases.size(), cases.size());
  outcome.not_run = cases.size() - done;
  outcome.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return outcome;
}

std::string system_name() {
  utsname system{};
  uname(&system);
  return fmt::format("{} {} {}", system.sysname, system.release, system.machine);
}

void print_outcome(const CheckOutcome& outcome) {
  fmt::print(
      "{}: {} passed, {} failed, {} not run, in {:.0f} s; the closest pass used {:.0f}% of its "
      "tolerance\n",
      outcome.device, outcome.passed, outcome.failures.size(), outcome.not_run, outcome.seconds,
      100 * outcome.worst_margin);
  for (size_t i = 0; i < outcome.failures.size(); ++i) {
    fmt::print("FAILED {}\n", outcome.failures[i].name);
    if (i < kDetailedFailures) fmt::print("{}\n", outcome.failures[i].problem);
  }
}

Json outcome_as_json(const CheckOutcome& outcome) {
  auto failures = Json::array();
  for (const FailedCase& failure : outcome.failures) {
    failures.push_back({{"case", failure.name}, {"problem", failure.problem}});
  }
  return {{"device", outcome.device},
          {"passed", outcome.passed},
          {"not_run", outcome.not_run},
          {"failures", failures},
          {"worst_margin", outcome.worst_margin},
          {"seconds", outcome.seconds}};
}

}  // namespace

bool check_devices(std::string_view list, bool json) {
  const std::vector<std::string> names = devices_to_check(list);
  const check::Cases cases = check::all_cases();
  Json report = {{"version", version()}, {"system", system_name()}, {"checks", Json::array()}};
  if (!json) fmt::print("Outboard {} on {}\n", version(), system_name());
  bool passed = true;
  for (const std::string& name : names) {
    const CheckOutcome outcome = check_device(name, cases);
    passed = passed && outcome.failures.empty();
    report["checks"].push_back(outcome_as_json(outcome));
    if (!json) print_outcome(outcome);
  }
  if (json)
    fmt::print("{}\n", report.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
  return passed;
}

}  // namespace outboard::cli
