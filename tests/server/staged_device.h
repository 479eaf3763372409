#pragma once

#include <atomic>

#include "device/device.h"

namespace outboard {

/// What a test may change while the device is in use.
struct DeviceControls {
  std::atomic<int> runs{0};
  std::atomic<int> downloads{0};
  std::atomic<bool> hold_runs{false};    ///< A run does not return while this is set.
  std::atomic<bool> hold_events{false};  ///< No event is reached while this is set.
  /// A transfer throws `fault` in place of this piece, counted from 0.
  std::atomic<int> failing_piece{-1};
  std::atomic<ErrorCode> fault{ErrorCode::out_of_memory};
  std::atomic<bool> is_broken{false};  ///< No further stream can be made.
};

/// The CPU, made to behave like a GPU: transfers go through staging memory in pieces of an awkward
/// size, and events are reached later than they are recorded.
std::unique_ptr<Device> open_staged_device(DeviceControls& controls);

}  // namespace outboard
