#include "device/devices.h"

#include <cstdlib>
#include <map>
#include <utility>

#include "device/local_devices.h"

namespace outboard::check {
namespace {

constexpr int kDetailedFailures = 3;
constexpr int kNamedFailures = 12;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

struct Opened {
  std::unique_ptr<Checker> checker;
  std::string refusal;
  bool lost = false;
};

// Closes the devices before the process starts to unload a GPU's runtime.
class Devices : public testing::Environment {
 public:
  static Devices& instance() {
    static auto* devices = dynamic_cast<Devices*>(testing::AddGlobalTestEnvironment(new Devices));
    return *devices;
  }

  Opened& open(const std::string& name) {
    const auto [entry, first_use] = opened_.try_emplace(name);
    current_ = &entry->second;
    try {
      if (first_use) current_->checker = std::make_unique<Checker>(open_local_device(name).device);
    } catch (const Error& error) {
      current_->refusal = error.what();
    }
    return *current_;
  }

  void lose_current() { current_->lost = true; }
  void TearDown() override { opened_.clear(); }

 private:
  std::map<std::string, Opened> opened_;
  Opened* current_ = nullptr;
};

class OnDevice : public testing::Test {
 public:
  OnDevice(std::string device, DeviceTest test)
      : device_(std::move(device)), test_(std::move(test)) {}

  void TestBody() override {
    const Opened& opened = Devices::instance().open(device_);
    if (opened.lost) GTEST_SKIP() << "an earlier failure took the device down";
    if (!opened.checker && device_ == "gpu" && variable("OUTBOARD_TEST_DEVICE").empty()) {
      GTEST_SKIP() << opened.refusal;
    }
    ASSERT_TRUE(opened.checker) << opened.refusal;
    test_(*opened.checker);
  }

 private:
  std::string device_;
  DeviceTest test_;
};

}  // namespace

void add_device_test(const std::string& name, const DeviceTest& test) {
  Devices::instance();
  const std::string only = variable("OUTBOARD_TEST_DEVICE");
  for (const std::string& device :
       only.empty() ? std::vector<std::string>{"cpu", "gpu"} : std::vector{only}) {
    testing::RegisterTest(device.c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [=]() -> OnDevice* { return new OnDevice(device, test); });
  }
}

bool Findings::add(const std::string& name, const Finding& finding) {
  ++checked_;
  if (finding.margin > margin_) {
    margin_ = finding.margin;
    closest_ = name;
  }
  if (finding.problem.empty()) return true;
  ++failed_;
  if (failed_ <= kDetailedFailures || finding.device_lost) {
    details_ += fmt::format("\n* {}: {}", name, finding.problem);
  } else if (failed_ <= kNamedFailures) {
    details_ +=
        fmt::format("{}{} (x{:.2g})", failed_ == kDetailedFailures + 1 ? "\n* also " : " | ", name,
                    finding.margin);
  }
  if (finding.device_lost) Devices::instance().lose_current();
  return !finding.device_lost;
}

void Findings::report() const {
  if (checked_ == 0) GTEST_SKIP() << "OUTBOARD_TEST_CASE selects nothing here";
  testing::Test::RecordProperty("cases", checked_);
  testing::Test::RecordProperty("closest",
                                fmt::format("{:.2f} of its tolerance: {}", margin_, closest_));
  if (failed_ > 0) ADD_FAILURE() << failed_ << " of " << checked_ << " cases" << details_;
}

bool is_selected(const std::string& name) {
  return name.find(variable("OUTBOARD_TEST_CASE")) != std::string::npos;
}

}  // namespace outboard::check
