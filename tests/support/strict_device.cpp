#include "support/strict_device.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <ranges>
#include <utility>

#include "device/cpu/reference/reference.h"

namespace outboard::check {
namespace {

using Bytes = std::vector<std::byte>;

constexpr uint64_t kDeviceBytes = uint64_t{1} << 28;
constexpr uint64_t kPackedPadding = 64;
constexpr size_t kQuarantined = 64;

class Heap {
 public:
  explicit Heap(DeviceLedger& ledger) : ledger_(ledger) {}

  Memory allocate(uint64_t bytes) {
    if (bytes > kDeviceBytes - ledger_.live_bytes) fail(ErrorCode::out_of_memory, "device full");
    void* address = std::aligned_alloc(kMemoryAlignment, round_up(bytes, kMemoryAlignment));
    const Memory block(static_cast<std::byte*>(std::memset(address, 0xfd, bytes)), std::free);
    live_[block.get()] = bytes;
    ledger_.live_bytes += bytes;
    return {block.get(), [this, block, bytes](std::byte* first) {
              live_.erase(first);
              ledger_.live_bytes -= bytes;
              // Held back, so that a stale address does not soon become valid again.
              freed_.push_back(block);
              if (freed_.size() > kQuarantined) freed_.pop_front();
            }};
  }

  template <typename Byte>
  Byte* checked(Byte* first, uint64_t bytes) const {
    const auto after = live_.upper_bound(first);
    if (after == live_.begin() ||
        first + bytes > std::prev(after)->first + std::prev(after)->second) {
      fail(ErrorCode::device_failure, "work touched {} bytes outside live memory", bytes);
    }
    return first;
  }

 private:
  DeviceLedger& ledger_;
  std::map<const std::byte*, uint64_t> live_;
  std::deque<Memory> freed_;
};

struct Queue {
  std::deque<std::function<void()>> waiting;
  uint64_t done = 0;
  bool index_fault = false;

  void run_until(uint64_t count) {
    while (done < count) {
      const auto work = std::move(waiting.front());
      waiting.pop_front();
      ++done;
      work();
    }
  }
  uint64_t end() const { return done + waiting.size(); }
};

class StrictEvent final : public Event {
 public:
  explicit StrictEvent(Queue& queue) : queue_(queue), position_(queue.end()) {}
  bool reached() override { return queue_.done >= position_; }
  void wait() override { queue_.run_until(position_); }
  /// Each piece of work takes a second.
  double seconds_since(const Event& earlier) const override {
    return static_cast<double>(position_) -
           static_cast<double>(dynamic_cast<const StrictEvent&>(earlier).position_);
  }

 private:
  Queue& queue_;
  uint64_t position_;
};

// Returns the result, if it is passed on rather than stored.
Bytes run_call(Call call, Bytes& chained, Bytes* joined, const Heap& heap, Queue& queue) {
  Bytes unpacked;
  for (int i = 0; i < kMaxInputs; ++i) {
    Tensor& input = call.inputs[i];
    if (i == call.chained_input) {
      input.data = chained.data();
    } else if (joined != nullptr && i < 2) {
      input.data = joined->data();
    } else if (!input.empty()) {
      heap.checked(input.data, input.span_bytes());
    }
    if (!input.packed) continue;
    unpacked.resize(input.span_bytes());
    std::reverse_copy(input.data, input.data + unpacked.size(), unpacked.begin());
    input.data = unpacked.data();
  }
  Bytes passed(call.output ? 0 : call.output.span_bytes());
  call.output.data =
      call.output ? heap.checked(call.output.data, call.output.span_bytes()) : passed.data();
  if (!cpu::reference::run(call)) queue.index_fault = true;
  return passed;
}

void run_step(const BoundStep& step, const Heap& heap, Queue& queue) {
  const auto run_chain = [&](const std::vector<Call>& chain, Bytes passed) {
    for (const Call& call : chain) passed = run_call(call, passed, nullptr, heap, queue);
    return passed;
  };
  const Bytes head = run_chain(step.head, {});
  std::deque<Bytes> results;
  for (const auto& branch : std::views::reverse(step.branches)) {
    results.push_front(run_chain(branch, head));
  }
  if (step.join) run_call(*step.join, results[0], &results[1], heap, queue);
}

class StrictProgram final : public Program {
 public:
  StrictProgram(std::vector<BoundStep> steps, const Heap& heap, Queue& queue)
      : steps_(std::move(steps)), heap_(heap), queue_(queue) {}

  uint64_t work_bytes() const override { return 0; }
  void run(std::byte* /*work*/) override {
    queue_.waiting.emplace_back([steps = steps_, &heap = heap_, &queue = queue_] {
      for (const BoundStep& step : steps) run_step(step, heap, queue);
    });
  }

 private:
  std::vector<BoundStep> steps_;
  const Heap& heap_;
  Queue& queue_;
};

class StrictStream final : public Stream {
 public:
  StrictStream(const Heap& heap, DeviceLedger& ledger) : heap_(heap), ledger_(ledger) {}

  void upload(std::byte* to, uint64_t bytes, const ByteSource& source) override {
    for (const uint64_t size : {bytes / 2, bytes - bytes / 2}) {
      if (size == 0) continue;
      Bytes staged(size);
      source(staged);
      later([=, this] { std::ranges::copy(staged, heap_.checked(to, size)); });
      to += size;
    }
  }
  void download(const std::byte* from, uint64_t bytes, const ByteSink& sink) override {
    synchronize();
    sink({heap_.checked(from, bytes), bytes});
  }
  void copy(std::byte* to, const std::byte* from, uint64_t bytes) override {
    later([=, this] { std::memcpy(heap_.checked(to, bytes), heap_.checked(from, bytes), bytes); });
  }
  void fill(std::byte* to, uint64_t bytes, uint8_t value) override {
    later([=, this] { std::memset(heap_.checked(to, bytes), value, bytes); });
  }

  void pack(std::byte* packed, const std::byte* dense, const Layout& layout) override {
    ++ledger_.packs;
    reverse(packed, dense, layout.span_bytes());
  }
  void unpack(std::byte* dense, const std::byte* packed, const Layout& layout) override {
    reverse(dense, packed, layout.span_bytes());
  }

  std::unique_ptr<Program> compile(std::vector<BoundStep> steps) override {
    ++ledger_.compiles;
    return std::make_unique<StrictProgram>(std::move(steps), heap_, queue_);
  }
  std::unique_ptr<Event> record() override { return std::make_unique<StrictEvent>(queue_); }
  void synchronize() override { queue_.run_until(queue_.end()); }
  bool take_index_fault() override { return std::exchange(queue_.index_fault, false); }

 private:
  void later(std::function<void()> work) { queue_.waiting.push_back(std::move(work)); }
  void reverse(std::byte* to, const std::byte* from, uint64_t bytes) {
    later([=, this] {
      std::reverse_copy(heap_.checked(from, bytes), from + bytes, heap_.checked(to, bytes));
    });
  }

  const Heap& heap_;
  DeviceLedger& ledger_;
  Queue queue_;
};

// A result of set_rows cannot be passed on: most of it is what the table held before.
bool any_node(const Candidate& candidate) {
  return candidate.node.op != Op::set_rows || candidate.output().storage == Storage::buffer;
}

bool two_inputs(const Candidate& candidate) {
  return any_node(candidate) && op_info(candidate.node.op).inputs == 2;
}

class StrictDevice final : public Device {
 public:
  explicit StrictDevice(DeviceLedger& ledger) : ledger_(ledger), heap_(ledger) {}

  const DeviceInfo& info() const override { return info_; }
  uint64_t free_bytes() const override { return kDeviceBytes - ledger_.live_bytes; }
  Memory allocate(uint64_t bytes) override { return heap_.allocate(bytes); }
  std::unique_ptr<Stream> create_stream(Priority /*priority*/) override {
    return std::make_unique<StrictStream>(heap_, ledger_);
  }
  std::span<const Pattern> patterns() const override { return patterns_; }
  uint64_t packed_bytes(const Layout& layout) const override {
    return layout.span_bytes() + kPackedPadding;
  }

 private:
  DeviceInfo info_ = complete_device_info(DeviceKind::cpu, "strict", "for tests", kDeviceBytes);
  std::vector<Pattern> patterns_ = {
      {0, {{any_node, true, 2}}, {{any_node, true, 4}}, 3, two_inputs},
      {1, {}, {{any_node, true, 2}}, 2, two_inputs}};
  DeviceLedger& ledger_;
  Heap heap_;
};

}  // namespace

std::unique_ptr<Device> open_strict_device(DeviceLedger& ledger) {
  return std::make_unique<StrictDevice>(ledger);
}

}  // namespace outboard::check
