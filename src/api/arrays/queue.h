#pragma once

#include <string>

#include "api/arrays/cell.h"
#include "api/handles.h"

namespace outboard::arrays {

/// What a queue's calls work on while they have their turn.
class Turn {
 public:
  explicit Turn(std::unique_ptr<Workspace> workspace) : store_(std::move(workspace)) {}

  Store& store() { return store_; }
  Workspace& workspace() const { return store_.workspace(); }

  /// Queues the work that stores these cells.
  void evaluate(std::span<const std::shared_ptr<Cell>> targets);
  /// For a cell whose elements the calls so far put into this lease.
  void settle(Cell& cell, std::unique_ptr<Lease> lease);
  /// Of a stored cell, for the call that is queued next. Throws if its elements were lost.
  Region region_of(const Cell& cell);
  /// Waits for all calls so far.
  void finish();

 private:
  friend class Queue;

  std::mutex mutex_;
  Store store_;
  std::shared_ptr<Outcome> outcome_ = std::make_shared<Outcome>();
  std::atomic<uint64_t> stored_bytes_{0};
  bool follows_default_stream_ = false;  // In this turn.
};

/// An ordered queue on a device: a workspace, and the arrays in it. Safe to use from many threads.
class Queue {
 public:
  static constexpr api::HandleKind kKind{"a device"};

  Queue(std::string name, std::unique_ptr<Workspace> workspace);

  /// What opens this device again.
  const std::string& name() const { return name_; }
  const DeviceInfo& device() const { return device_; }
  bool is_remote() const { return is_remote_; }

  /// Calls `action(Turn&)` when no other thread is in one.
  template <typename Action>
  auto in_turn(const Action& action) {
    const std::shared_ptr<Turn> turn = open_turn();
    const std::lock_guard lock(turn->mutex_);
    turn->follows_default_stream_ = false;
    turn->store_.collect();
    return action(*turn);
  }

  /// Of all cells that it has ever stored.
  uint64_t stored_bytes() const { return open_turn()->stored_bytes_; }
  void require_open() const { open_turn(); }
  /// Does not wait for other threads: the last call to end lets go of the workspace.
  void close();

 private:
  std::shared_ptr<Turn> open_turn() const;

  bool is_remote_;
  DeviceInfo device_;
  std::string name_;
  mutable std::mutex mutex_;
  std::shared_ptr<Turn> turn_;
};

}  // namespace outboard::arrays
