#pragma once

#include <deque>
#include <memory>
#include <unordered_map>
#include <vector>

#include "runtime/buffer.h"
#include "runtime/workspace.h"

namespace outboard {

/// A workspace on a device of this process. Its calls throw at once; only an index that is out of
/// range shows at `wait`. A read waits for the work before it.
class LocalWorkspace final : public Workspace {
 public:
  explicit LocalWorkspace(std::shared_ptr<MemoryPool> pool, const WorkspaceOptions& options = {});
  ~LocalWorkspace() override;
  LocalWorkspace(const LocalWorkspace&) = delete;
  LocalWorkspace& operator=(const LocalWorkspace&) = delete;

  const DeviceInfo& device() const override { return pool_->device().info(); }
  MemoryReport memory() override;
  BufferId allocate(uint64_t bytes) override;
  void free(BufferId buffer) override;
  void write(Region to, std::span<const std::byte> bytes) override;
  void fill(Region to, uint8_t value) override;
  void copy(Region to, Region from) override;
  void read(Region from, std::span<std::byte> bytes) override;
  void write_weight(Region to, std::span<const std::byte> bytes) override;
  void mark_weight(Region region) override;
  /// Uses up an id even when it fails, so that a remote caller can count along.
  PlanId prepare(Graph graph) override;
  void drop(PlanId plan) override;
  void run(PlanId plan) override;
  FenceId fence() override;
  void wait(FenceId fence) override;
  bool poll(FenceId fence) override;
  double seconds_between(FenceId first, FenceId second) override;

  /// Transfers that hand the caller the device's own staging memory, piece by piece, so that a
  /// server moves bytes between it and a socket directly. A bad region throws before any piece.
  /// While a callback is blocked, another thread may free other buffers, if a lock of the caller's
  /// keeps it apart from the rest of the transfer.
  void write_from(Region to, const ByteSource& source);
  void write_weight_from(Region to, const ByteSource& source);
  void read_to(Region from, const ByteSink& sink);

  /// How many steps a plan runs as: what fusion left of its nodes.
  size_t step_count(PlanId plan) { return find_plan(plan).step_count; }

 private:
  /// Device memory that all plans share, since they run one at a time.
  struct Arena {
    Memory memory;
    uint64_t bytes = 0;
    uint64_t moves = 0;
  };

  /// The graph is kept, so that the program can be made again when memory has moved.
  struct Prepared {
    Graph graph;
    std::vector<BufferId> buffers;
    std::unique_ptr<Program> program;
    uint64_t moves = 0;
    size_t step_count = 0;
  };

  Buffer& find_buffer(BufferId id);
  Buffer& checked(Region region);
  Prepared& find_plan(PlanId id);
  Event* find_fence(FenceId id);
  void grow(Arena& arena, uint64_t bytes);
  uint64_t moves_under(const Prepared& prepared);
  Graph settle_memory(Graph graph);
  void compile(Prepared& prepared);

  std::shared_ptr<MemoryPool> pool_;
  bool fuse_;
  std::unique_ptr<Stream> stream_;
  std::unordered_map<BufferId, Buffer> buffers_;
  Arena scratch_;
  Arena work_;
  std::unordered_map<PlanId, Prepared> plans_;
  std::deque<std::unique_ptr<Event>> fences_;  // The newest kTimedFences.
  BufferId last_buffer_ = 0;
  PlanId last_plan_ = 0;
  FenceId last_fence_ = 0;
};

}  // namespace outboard
