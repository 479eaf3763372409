#include "device/cpu/cpu_device.h"

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/text.h"
#include "base/thread_pool.h"
#include "device/cpu/cpu_program.h"
#include "device/cpu/host.h"

namespace outboard::cpu {
namespace {

class CpuEvent final : public Event {
 public:
  bool reached() override { return true; }
  void wait() override {}
  double seconds_since(const Event& earlier) const override {
    return std::chrono::duration<double>(time_ - dynamic_cast<const CpuEvent&>(earlier).time_)
        .count();
  }

 private:
  std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
};

class CpuStream final : public Stream {
 public:
  CpuStream(ThreadPool& pool, bool reference) : context_{pool, reference} {}

  void upload(std::byte* to, uint64_t bytes, const ByteSource& source) override {
    source({to, bytes});
  }
  void download(const std::byte* from, uint64_t bytes, const ByteSink& sink) override {
    sink({from, bytes});
  }
  void copy(std::byte* to, const std::byte* from, uint64_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void fill(std::byte* to, uint64_t bytes, uint8_t value) override {
    std::memset(to, value, bytes);
  }

  void pack(std::byte* /*packed*/, const std::byte* /*dense*/, const Layout& layout) override {
    fail(ErrorCode::unsupported, "the CPU has no packed form of {}", to_string(layout));
  }
  void unpack(std::byte* /*dense*/, const std::byte* /*packed*/, const Layout& layout) override {
    fail(ErrorCode::unsupported, "the CPU has no packed form of {}", to_string(layout));
  }

  std::unique_ptr<Program> compile(std::vector<BoundStep> steps) override {
    return compile_program(std::move(steps), context_);
  }
  std::unique_ptr<Event> record() override { return std::make_unique<CpuEvent>(); }
  void synchronize() override {}
  bool take_index_fault() override { return std::exchange(context_.index_fault, false); }

 private:
  StreamContext context_;
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const Options& options)
      : pool_(options.threads), reference_(options.reference) {}

  const DeviceInfo& info() const override { return info_; }
  uint64_t free_bytes() const override { return available_memory_bytes(); }

  Memory allocate(uint64_t bytes) override {
    void* memory = std::aligned_alloc(kMemoryAlignment, round_up(bytes, kMemoryAlignment));
    if (memory == nullptr) {
      fail(ErrorCode::out_of_memory, "the system refused {} of memory", format_bytes(bytes));
    }
    return {static_cast<std::byte*>(memory), std::free};
  }

  std::unique_ptr<Stream> create_stream(Priority /*priority*/) override {
    return std::make_unique<CpuStream>(pool_, reference_);
  }

  std::span<const Pattern> patterns() const override { return {}; }
  uint64_t packed_bytes(const Layout& /*layout*/) const override { return 0; }

 private:
  DeviceInfo info_ = describe();
  ThreadPool pool_;
  bool reference_;
};

}  // namespace

DeviceInfo describe() {
  return complete_device_info(DeviceKind::cpu, "cpu", processor_name(), total_memory_bytes());
}

std::unique_ptr<Device> open_device(const Options& options) {
  return std::make_unique<CpuDevice>(options);
}

}  // namespace outboard::cpu
