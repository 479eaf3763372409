// The devices under test, each opened once for the whole process.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "check/checker.h"

namespace outboard::check {

using DeviceTest = std::function<void(Checker&)>;

/// Registers the tests `cpu.NAME` and `gpu.NAME`. Without a GPU the second is skipped.
/// OUTBOARD_TEST_DEVICE=cpu or gpu registers that one alone, and makes it a failure to lack it.
void add_device_test(const std::string& name, const DeviceTest& test);

/// Collects the findings of one test, and reports them as one short failure.
class Findings {
 public:
  /// False once the device is lost; later tests on it are then skipped.
  bool add(const std::string& name, const Finding& finding);
  void report() const;

 private:
  int checked_ = 0;
  int failed_ = 0;
  std::string details_;
  double margin_ = 0;
  std::string closest_;
};

/// Whether OUTBOARD_TEST_CASE is unset, or part of this name.
bool is_selected(const std::string& name);

}  // namespace outboard::check
