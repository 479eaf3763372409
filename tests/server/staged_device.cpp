#include "server/staged_device.h"

#include <algorithm>
#include <cstring>
#include <thread>
#include <utility>

#include "device/cpu/cpu_device.h"

namespace outboard {
namespace {

constexpr uint64_t kPieceBytes = 300'001;

void wait_while(const std::atomic<bool>& held) {
  while (held) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

class HeldEvent final : public Event {
 public:
  HeldEvent(std::unique_ptr<Event> inner, DeviceControls& controls)
      : inner_(std::move(inner)), controls_(controls) {}

  bool reached() override { return !controls_.hold_events; }
  void wait() override { wait_while(controls_.hold_events); }
  double seconds_since(const Event& earlier) const override {
    return inner_->seconds_since(*dynamic_cast<const HeldEvent&>(earlier).inner_);
  }

 private:
  std::unique_ptr<Event> inner_;
  DeviceControls& controls_;
};

class HeldProgram final : public Program {
 public:
  HeldProgram(std::unique_ptr<Program> inner, DeviceControls& controls)
      : inner_(std::move(inner)), controls_(controls) {}

  uint64_t work_bytes() const override { return inner_->work_bytes(); }
  void run(std::byte* work) override {
    ++controls_.runs;
    wait_while(controls_.hold_runs);
    inner_->run(work);
  }

 private:
  std::unique_ptr<Program> inner_;
  DeviceControls& controls_;
};

class StagedStream final : public Stream {
 public:
  StagedStream(std::unique_ptr<Stream> inner, DeviceControls& controls)
      : inner_(std::move(inner)), controls_(controls) {}

  void upload(std::byte* to, uint64_t bytes, const ByteSource& source) override {
    for_each_piece(bytes, [&](uint64_t offset, std::span<std::byte> piece) {
      source(piece);
      std::memcpy(to + offset, piece.data(), piece.size());
    });
  }
  void download(const std::byte* from, uint64_t bytes, const ByteSink& sink) override {
    ++controls_.downloads;
    for_each_piece(bytes, [&](uint64_t offset, std::span<std::byte> piece) {
      std::memcpy(piece.data(), from + offset, piece.size());
      sink(piece);
    });
  }
  void copy(std::byte* to, const std::byte* from, uint64_t bytes) override {
    inner_->copy(to, from, bytes);
  }
  void fill(std::byte* to, uint64_t bytes, uint8_t value) override {
    inner_->fill(to, bytes, value);
  }
  void pack(std::byte* packed, const std::byte* dense, const Layout& layout) override {
    inner_->pack(packed, dense, layout);
  }
  void unpack(std::byte* dense, const std::byte* packed, const Layout& layout) override {
    inner_->unpack(dense, packed, layout);
  }
  std::unique_ptr<Program> compile(std::vector<BoundStep> steps) override {
    return std::make_unique<HeldProgram>(inner_->compile(std::move(steps)), controls_);
  }
  std::unique_ptr<Event> record() override {
    return std::make_unique<HeldEvent>(inner_->record(), controls_);
  }
  void synchronize() override { inner_->synchronize(); }
  bool take_index_fault() override { return inner_->take_index_fault(); }

 private:
  template <typename Move>
  void for_each_piece(uint64_t bytes, const Move& move) {
    for (uint64_t offset = 0; offset < bytes; offset += kPieceBytes) {
      if (std::cmp_equal(offset / kPieceBytes, controls_.failing_piece.load())) {
        controls_.failing_piece = -1;
        fail(controls_.fault, "a transfer failed");
      }
      move(offset, std::span(staging_).first(std::min(kPieceBytes, bytes - offset)));
    }
  }

  std::unique_ptr<Stream> inner_;
  DeviceControls& controls_;
  std::vector<std::byte> staging_{kPieceBytes};
};

class StagedDevice final : public Device {
 public:
  explicit StagedDevice(DeviceControls& controls) : controls_(controls) {}

  const DeviceInfo& info() const override { return inner_->info(); }
  uint64_t free_bytes() const override { return inner_->free_bytes(); }
  Memory allocate(uint64_t bytes) override { return inner_->allocate(bytes); }
  std::unique_ptr<Stream> create_stream(Priority priority) override {
    if (controls_.is_broken) fail(ErrorCode::device_failure, "the device is broken");
    return std::make_unique<StagedStream>(inner_->create_stream(priority), controls_);
  }
  std::span<const Pattern> patterns() const override { return inner_->patterns(); }
  uint64_t packed_bytes(const Layout& layout) const override {
    return inner_->packed_bytes(layout);
  }

 private:
  std::unique_ptr<Device> inner_ = cpu::open_device();
  DeviceControls& controls_;
};

}  // namespace

std::unique_ptr<Device> open_staged_device(DeviceControls& controls) {
  return std::make_unique<StagedDevice>(controls);
}

}  // namespace outboard
