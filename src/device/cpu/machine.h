#pragma once

#include "base/thread_pool.h"
#include "device/cpu/simd/routines.h"

namespace outboard::cpu {

/// What the fast kernels run on. Both belong to the device.
struct Machine {
  ThreadPool* pool;
  const simd::Routines* simd;
};

}  // namespace outboard::cpu
