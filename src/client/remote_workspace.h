#pragma once

#include <memory>

#include "client/held_weights.h"
#include "client/server_link.h"
#include "runtime/workspace.h"

namespace outboard {

/// A workspace on a server. Calls collect in a buffer, so that a token's writes, run, read and
/// fence leave in one piece. What the server refuses shows at the next `wait`.
class RemoteWorkspace final : public Workspace {
 public:
  explicit RemoteWorkspace(const wire::Address& address, const WorkspaceOptions& options = {},
                           const LinkOptions& link_options = link_options_from_environment());
  RemoteWorkspace(Route route, const WorkspaceOptions& options, const LinkOptions& link_options)
      : link_(std::move(route), options, link_options) {}

  const DeviceInfo& device() const override { return link_.welcome().device; }
  MemoryReport memory() override;
  BufferId allocate(uint64_t bytes) override;
  void free(BufferId buffer) override;
  void write(Region to, std::span<const std::byte> bytes) override;
  void fill(Region to, uint8_t value) override;
  void copy(Region to, Region from) override;
  void read(Region from, std::span<std::byte> bytes) override;
  void read_logits(Region from, std::span<std::byte> bytes, uint32_t row_length,
                   LogitPrecision precision) override;
  void write_weight(Region to, std::span<const std::byte> bytes) override;
  void mark_weight(Region region) override;
  PlanId prepare(Graph graph) override;
  void drop(PlanId plan) override;
  void run(PlanId plan) override;
  FenceId fence() override;
  void wait(FenceId fence) override;
  bool poll(FenceId fence) override;
  double seconds_between(FenceId first, FenceId second) override;

 private:
  /// What has been asked for since the last fence.
  struct Batch {
    uint64_t bytes_written = 0;
    uint64_t runs = 0;
  };

  void send_write(const wire::Write& request, std::span<const std::byte> bytes);
  std::optional<Digest> find_held(std::span<const std::byte> bytes);

  ServerLink link_;
  std::optional<HeldWeights> held_;  // From a load's first weight until the next `prepare`.
  uint64_t listed_at_resumption_ = 0;
  wire::Clock::time_point last_weight_;
  PlanId last_plan_ = 0;
  Batch batch_;
};

}  // namespace outboard
