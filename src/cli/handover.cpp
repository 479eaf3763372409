// `release` and `acquire`.
#include <chrono>

#include "base/error.h"
#include "cli/command.h"
#include "cli/link_arguments.h"
#include "client/control.h"
#include "device/local_devices.h"

namespace outboard::cli {
namespace {

template <typename Action>
double seconds_for(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  try {
    action();
  } catch (const Error& error) {
    fail(ErrorCode::device_failure, "{}", error.what());  // A server's refusal is no wrong call.
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

class Release final : public Command {
 public:
  Usage usage() override {
    return server_.added_to(
        {"release",
         "Make a server give up its device; its clients wait until acquire",
         "outboard release",
         {{"keep-memory", "", "Only pause work, and leave the device's memory as it is",
           &how_.keep_memory},
          {"drop-absent", "", "First give up the state of clients that are away or were killed",
           &how_.drop_absent}}});
  }

  int run() override {
    const wire::Address server = server_.apply();
    const double seconds = seconds_for([&] { request_release(server, how_); });
    fmt::print("{} {} its device in {:.2f} s. Clients wait until `outboard acquire`\n",
               server.text(), how_.keep_memory ? "paused" : "released", seconds);
    return 0;
  }

 private:
  ServerArguments server_;
  wire::Release how_;
};

class Acquire final : public Command {
 public:
  Usage usage() override {
    // OUTBOARD_DEVICE is where a client's shell has the server's address.
    return server_.added_to(
        {"acquire",
         "Make a server take its device again, or another",
         "outboard acquire --device gpu:1",
         {{"device", "DEVICE", "auto, cpu, gpu or gpu:N of the server's (default: the one it had)",
           &device_, "OUTBOARD_ACQUIRE_DEVICE"}}});
  }

  int run() override {
    require(device_.empty() || is_local_device_name(device_),
            "--device is auto, cpu, gpu or gpu:N. To name a server: outboard acquire {}", device_);
    const wire::Address server = server_.apply();
    const double seconds = seconds_for([&] { request_acquire(server, device_); });
    fmt::print("{} acquired {} in {:.2f} s\n", server.text(),
               device_.empty() ? "its device" : device_, seconds);
    return 0;
  }

 private:
  ServerArguments server_;
  std::string device_;
};

}  // namespace

std::unique_ptr<Command> release_command() { return std::make_unique<Release>(); }
std::unique_ptr<Command> acquire_command() { return std::make_unique<Acquire>(); }

}  // namespace outboard::cli
