#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "runtime/border.h"
#include "runtime/engine.h"
#include "runtime/weight_name.h"
#include "runtime/workspace.h"

namespace outboard {

class Tenant;

/// A workspace on a device of this process. Its calls throw at once; only an index that is out of
/// range shows at `wait`. A read waits for the work before it. While the device is released, or has
/// no room for a workspace that has moved off it, calls that need the device wait.
class LocalWorkspace final : public Workspace, private WorkspaceBorder {
 public:
  /// Without an account there is no quota, and weights are neither hashed, shared nor stored.
  /// Does not touch the device, and does not wait for it.
  explicit LocalWorkspace(std::shared_ptr<Engine> engine, const WorkspaceOptions& options = {},
                          Account* account = nullptr);
  ~LocalWorkspace() override;
  LocalWorkspace(const LocalWorkspace&) = delete;
  LocalWorkspace& operator=(const LocalWorkspace&) = delete;

  /// As it was when the workspace was opened.
  const DeviceInfo& device() const override { return device_; }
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
  /// 0 if the workspace has been off the device since the first fence.
  double seconds_between(FenceId first, FenceId second) override;
  WorkspaceBorder& border() override { return *this; }

  /// Transfers that hand the caller the device's own staging memory, piece by piece, so that a
  /// server moves bytes between it and a socket directly. A bad region throws before any piece.
  /// A callback that blocks holds up a release, so it must give up in time, by throwing; a write
  /// may then be repeated. While it is blocked, another thread may free other buffers, if a lock of
  /// the caller's keeps it apart from the rest of the transfer.
  void write_from(Region to, const ByteSource& source);
  void write_weight_from(Region to, const ByteSource& source);
  void read_to(Region from, const ByteSink& sink);
  /// Writes `bytes` of a weight after the `done` that earlier parts have written. The parts come in
  /// order with no other call between them, and one may be repeated after it threw.
  void write_weight_part(Region whole, uint64_t done, uint64_t bytes, const ByteSource& source);
  /// Throws unless the region lies inside a buffer, for a transfer that will come in parts.
  void check(Region region);

  /// The weights that the account holds, at most kMaxNamedWeights. They are kept until this
  /// workspace's next `prepare`; those on the disk only while it keeps making calls.
  std::vector<WeightName> list_weights();
  /// Like `write_weight`, with bytes that the account holds. The region `can_be_named`.
  void bind_weight(Region to, const Digest& digest);

  /// How many steps a plan runs as: what fusion left of its nodes.
  size_t step_count(PlanId plan);

  // The rest may be called from any thread, also while a call is under way, and does not wait.

  /// An absent client's workspace moves to the host when its memory is wanted, and comes back with
  /// its next call. If the host has no room either, the longest absent is discarded.
  void set_absent(bool absent);
  /// If so, every call throws link_failure and says why.
  bool is_discarded() const;
  /// Makes a call that waits for the device, now or later, throw link_failure.
  void interrupt();
  /// Why calls wait, in words for the client's log; otherwise empty.
  std::string waiting_reason() const;
  /// The size of all its buffers, wherever they are.
  uint64_t allocated_bytes() const { return allocated_bytes_; }
  bool is_on_device() const;

 private:
  // In local_workspace_border.cpp.
  Region import_memory(const ForeignMemory& foreign) override;
  Memory export_memory(Region region) override;
  std::shared_ptr<Event> mark() override;
  void follow(Event& mark) override;
  NativeStream native_stream() override;
  void follow(NativeStream stream) override;
  void lead(NativeStream stream) override;
  std::shared_ptr<Semaphore> import_semaphore(const ForeignSemaphore& foreign) override;
  void follow(Semaphore& semaphore, uint64_t value) override;
  void lead(Semaphore& semaphore, uint64_t value) override;
  void with_stream(const std::function<void(Device&, Stream&)>& action) override;

  template <typename Action>
  void transfer(const Action& action);
  void require_fence(FenceId fence) const;

  std::shared_ptr<Engine> engine_;
  DeviceInfo device_;
  std::unique_ptr<Tenant> tenant_;
  bool in_transfer_ = false;
  std::atomic<uint64_t> allocated_bytes_{0};
  BufferId last_buffer_ = 0;
  PlanId last_plan_ = 0;
  FenceId last_fence_ = 0;
};

}  // namespace outboard
