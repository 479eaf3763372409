#pragma once

#include "base/thread_pool.h"
#include "runtime/weight.h"
#include "runtime/weights/blob.h"

namespace outboard {

/// Reads, hashes and uploads weights on many threads, since one moves a tenth of what the bus does.
/// Safe to use from many threads.
class WeightLoader {
 public:
  using Weights = std::vector<std::shared_ptr<Weight>>;

  explicit WeightLoader(MemoryPool& pool) : pool_(pool) {}

  /// Started at first use.
  ThreadPool& threads();
  bool verify(const File& file, const WeightName& name);

  /// Puts these named weights on the device, unless they are there. Returns those that stay
  /// unloaded because no copy holds their bytes any more.
  Weights load(Weights weights);
  /// Before the device goes.
  void close_streams() { streams_.clear(); }

 private:
  void load_batch(Weights weights, Weights& damaged);

  MemoryPool& pool_;
  std::once_flag started_;
  std::unique_ptr<ThreadPool> threads_;
  std::mutex load_mutex_;
  std::vector<std::unique_ptr<Stream>> streams_;  // By thread.
};

}  // namespace outboard
