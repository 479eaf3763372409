// A GPU for the executor's tests. Its memory and streams are the strict device's, so work is put
// off and new memory is dirty, and its kernels are a function of the test's.
#pragma once

#include <functional>

#include "device/native_code.h"
#include "support/strict_device.h"

namespace outboard::layer_package {

class RecordingGpu final : public Device, NativeCode {
 public:
  check::DeviceLedger ledger;
  std::function<void(const NativeLaunch&)> kernel = [](const NativeLaunch&) {};
  std::string card = "sm_90";
  uint32_t most_threads = 1024;

  std::vector<NativeLaunch> launched;
  int loads = 0;
  int live_objects = 0;
  int recordings = 0;

  const DeviceInfo& info() const override { return info_; }
  uint64_t free_bytes() const override { return strict_->free_bytes(); }
  Memory allocate(uint64_t bytes) override { return strict_->allocate(bytes); }
  std::unique_ptr<Stream> create_stream(Priority priority) override {
    return strict_->create_stream(priority);
  }
  std::span<const Pattern> patterns() const override { return {}; }
  uint64_t packed_bytes(const Layout& /*layout*/) const override { return 0; }
  NativeCode* native_code() override { return this; }

 private:
  struct Object final : CodeObject {
    explicit Object(RecordingGpu& owner) : gpu(owner) { ++gpu.live_objects; }
    ~Object() override { --gpu.live_objects; }
    NativeKernel find(const std::string& /*name*/) override { return {this, gpu.most_threads}; }
    RecordingGpu& gpu;
  };

  struct Replay final : Recording {
    explicit Replay(std::function<void()> action) : run(std::move(action)) {}
    void replay() override { run(); }
    std::function<void()> run;
  };

  std::string target() const override { return card; }

  std::unique_ptr<CodeObject> load(std::span<const std::byte> /*image*/) override {
    ++loads;
    return std::make_unique<Object>(*this);
  }

  void launch(Stream& stream, std::span<const NativeLaunch> launches) override {
    stream.synchronize();  // A kernel sees what was queued on its own stream, and no more.
    for (const NativeLaunch& each : launches) kernel(launched.emplace_back(each));
  }

  std::unique_ptr<Recording> record(Stream& stream,
                                    std::span<const NativeLaunch> launches) override {
    ++recordings;
    return std::make_unique<Replay>(
        [this, &stream, kept = std::vector(launches.begin(), launches.end())] {
          launch(stream, kept);
        });
  }

  std::unique_ptr<Device> strict_ = check::open_strict_device(ledger);
  DeviceInfo info_{DeviceKind::cuda, "gpu:0"};
};

}  // namespace outboard::layer_package
