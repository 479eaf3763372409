#pragma once

#include "base/thread_pool.h"
#include "device/device.h"

namespace outboard::cpu {

/// What a stream's programs share with it.
struct StreamContext {
  ThreadPool& pool;
  bool reference = false;
  bool index_fault = false;
};

/// Chooses a kernel for each step. `context` must outlive the program.
std::unique_ptr<Program> compile_program(std::vector<BoundStep> steps, StreamContext& context);

}  // namespace outboard::cpu
