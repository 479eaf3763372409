#include "api/arrays/queue.h"

#include <utility>

#include "api/barrier.h"
#include "device/local_devices.h"
#include "runtime/border.h"

namespace outboard::arrays {

void Turn::settle(Cell& cell, std::unique_ptr<Lease> lease) {
  stored_bytes_ += cell.bytes;
  cell.lease = std::move(lease);
  cell.outcome = outcome_;
  cell.depth = 0;
}

Region Turn::region_of(const Cell& cell) {
  if (const std::optional<Error>& failure = cell.outcome->failure)
    fail(failure->code(), "this array was lost in an earlier failure: {}", failure->what());
  if (cell.lease->shared() && !follows_default_stream_) {
    workspace().border().follow(NativeStream{});
    follows_default_stream_ = true;
  }
  return cell.lease->region();
}

void Turn::finish() {
  const std::shared_ptr<Outcome> outcome = std::exchange(outcome_, std::make_shared<Outcome>());
  try {
    workspace().finish();
  } catch (const Error& error) {
    outcome->failure = error;
    // Plans and constants are in doubt too, and with less memory held another try may succeed.
    if (error.code() <= ErrorCode::unsupported) store_.trim();
    throw;
  }
  store_.collect();
}

Queue::Queue(std::string name, std::unique_ptr<Workspace> workspace)
    : is_remote_(!is_local_device_name(name)),
      device_(workspace->device()),
      name_(is_remote_ ? std::move(name) : device_.name),
      turn_(std::make_shared<Turn>(std::move(workspace))) {}

std::shared_ptr<Turn> Queue::open_turn() const {
  const std::lock_guard lock(mutex_);
  if (!turn_) throw api::HandleError(fmt::format("the device {} has been closed", name_));
  return turn_;
}

void Queue::close() {
  std::shared_ptr<Turn> turn;
  const std::lock_guard lock(mutex_);
  turn.swap(turn_);
}

}  // namespace outboard::arrays
