#pragma once

#include <memory>

#include "check/compare.h"
#include "runtime/local_workspace.h"

namespace outboard::check {

/// A trial's buffers and plan in a workspace. It must outlive neither.
class LoadedTrial {
 public:
  LoadedTrial(Workspace& workspace, const Trial& trial);
  ~LoadedTrial();
  LoadedTrial(const LoadedTrial&) = delete;
  LoadedTrial& operator=(const LoadedTrial&) = delete;

  PlanId plan() const { return plan_; }
  /// Runs the graph on the trial's own data, and returns the data buffer. Throws if an index fault
  /// is missing or unexpected.
  std::vector<std::byte> run();
  bool weights_are_intact();

 private:
  void free_buffers() noexcept;

  Workspace& workspace_;
  const Trial& trial_;
  std::vector<BufferId> buffers_;  // Data, then weights.
  PlanId plan_ = 0;
};

struct Finding : Verdict {
  size_t fused_steps = 0;
  size_t unfused_steps = 0;
  bool device_lost = false;  ///< Nothing more can be learnt from this device.
};

/// Holds one device to the reference kernels.
class Checker {
 public:
  explicit Checker(std::unique_ptr<Device> device);

  const std::shared_ptr<Engine>& engine() const { return engine_; }
  bool can_fuse() const { return can_fuse_; }

  /// Runs the trial unfused and fused, each three times: a GPU launches a plan directly, then
  /// records it, then replays it. All three must give the same bits.
  Finding check(const Trial& trial);

 private:
  bool can_fuse_;
  std::shared_ptr<Engine> engine_;
  LocalWorkspace reference_;
  LocalWorkspace unfused_;
  LocalWorkspace fused_;
};

}  // namespace outboard::check
