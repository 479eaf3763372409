#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "base/error.h"
#include "runtime/workspace.h"

namespace outboard::plugin {

/// What a SpyWorkspace has seen, and whether it is to fail.
struct Observations {
  std::map<std::string, int> calls;
  Graph last_graph;
  bool broken = false;
};

/// Counts the calls that it passes on.
class SpyWorkspace final : public Workspace {
 public:
  SpyWorkspace(std::unique_ptr<Workspace> real, Observations& seen)
      : real_(std::move(real)), seen_(seen) {}

  const DeviceInfo& device() const override { return real_->device(); }
  MemoryReport memory() override { return note("memory").memory(); }
  BufferId allocate(uint64_t bytes) override { return note("allocate").allocate(bytes); }
  void free(BufferId buffer) override { note("free").free(buffer); }
  void write(Region to, std::span<const std::byte> bytes) override {
    note("write").write(to, bytes);
  }
  void fill(Region to, uint8_t value) override { note("fill").fill(to, value); }
  void copy(Region to, Region from) override { note("copy").copy(to, from); }
  void read(Region from, std::span<std::byte> bytes) override { note("read").read(from, bytes); }
  void read_logits(Region from, std::span<std::byte> bytes, uint32_t row_length,
                   LogitPrecision precision) override {
    note("read_logits").read_logits(from, bytes, row_length, precision);
  }
  void write_weight(Region to, std::span<const std::byte> bytes) override {
    note("write_weight").write_weight(to, bytes);
  }
  void mark_weight(Region region) override { note("mark_weight").mark_weight(region); }
  PlanId prepare(Graph graph) override {
    seen_.last_graph = graph;
    return note("prepare").prepare(std::move(graph));
  }
  void drop(PlanId plan) override { note("drop").drop(plan); }
  void run(PlanId plan) override { note("run").run(plan); }
  FenceId fence() override { return note("fence").fence(); }
  void wait(FenceId fence) override { note("wait").wait(fence); }
  bool poll(FenceId fence) override { return note("poll").poll(fence); }
  double seconds_between(FenceId first, FenceId second) override {
    return note("seconds_between").seconds_between(first, second);
  }

 private:
  Workspace& note(const char* call) {
    if (seen_.broken) fail(ErrorCode::link_failure, "the test cut the link");
    ++seen_.calls[call];
    return *real_;
  }

  std::unique_ptr<Workspace> real_;
  Observations& seen_;
};

}  // namespace outboard::plugin
