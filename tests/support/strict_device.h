#pragma once

#include <memory>

#include "device/device.h"

namespace outboard::check {

/// What a strict device has seen.
struct DeviceLedger {
  uint64_t live_bytes = 0;
  int packs = 0;
  int compiles = 0;
};

/// The reference kernels behind a device that takes every liberty that the interface allows. Work
/// waits until someone asks for it; new memory is dirty; weights are scrambled and grow when
/// packed; any chain of operations fuses, and its branches run backwards. Work that touches memory
/// outside a live allocation throws device_failure. For one thread; `ledger` must outlive it.
std::unique_ptr<Device> open_strict_device(DeviceLedger& ledger);

}  // namespace outboard::check
