#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "ggml_plugin/allocation.h"
#include "ggml_plugin/plan_cache.h"
#include "ggml_plugin/read_ahead.h"

namespace outboard::plugin {

/// A workspace on ggml's terms: for any number of threads, and with no exceptions.
///
/// Most of ggml's calls cannot return an error, so the data of one that fails is lost. Any failure
/// but a refused allocation is therefore final: it is logged, reads give NaN or zero from then on,
/// and graphs fail. With OUTBOARD_EXIT_ON_FAILURE set, it ends the program instead.
class Session {
 public:
  /// `name` is the device as the user gave it. `buffer_type` is ggml's for this device.
  Session(std::string name, std::unique_ptr<Workspace> workspace, const Host& host,
          const void* buffer_type, LogitPrecision logits);

  const DeviceInfo& device() const { return device_; }
  MemoryReport memory();
  /// Names each kind of operation that it refuses once in the log.
  bool supports(const ggml::Tensor& node);

  /// Null if there is no room.
  std::unique_ptr<Allocation> allocate(uint64_t bytes);
  void free(std::unique_ptr<Allocation> allocation);
  void clear(const Allocation& allocation, uint8_t value);

  /// Offsets count from the tensor's first byte.
  void write(const ggml::Tensor& tensor, uint64_t offset, std::span<const std::byte> bytes);
  void fill(const ggml::Tensor& tensor, uint64_t offset, uint64_t bytes, uint8_t value);
  void read(const ggml::Tensor& tensor, uint64_t offset, std::span<std::byte> bytes);
  /// `bytes` holds the data after the next `finish_reads`.
  void start_read(const ggml::Tensor& tensor, uint64_t offset, std::span<std::byte> bytes);
  /// Costs nothing if there are none.
  void finish_reads();
  /// False, and nothing is done, if `from` lies on another device or overlaps `to`.
  bool copy(const ggml::Tensor& to, const ggml::Tensor& from);

  bool compute(const ggml::Graph& graph);

  /// Whether a call has lost its data, and no call since could tell the host.
  bool failed_unnoticed() const { return lost_data_ && !host_was_told_; }

 private:
  struct Read {
    std::span<std::byte> bytes;
    std::optional<Type> type;
  };
  /// The start of a weight that is arriving in pieces.
  struct PartialWeight {
    Region whole;
    std::vector<std::byte> bytes;
  };

  /// These run `action` unless the session has failed, and return whether it succeeded. The caller
  /// holds the lock. `in_order` first sends a partial weight on its way.
  template <typename Action>
  bool attempt(const Action& action);
  template <typename Action>
  bool in_order(const Action& action);
  void give_up(const char* cause);
  void spoil_reads();

  Region region_of(const ggml::Tensor& tensor, uint64_t offset, uint64_t bytes) const;
  bool is_weight(const ggml::Tensor& tensor) const;
  bool holds_logit_rows(const ggml::Tensor& tensor, uint64_t offset, uint64_t bytes) const;
  bool gather_weight(const ggml::Tensor& tensor, uint64_t offset, std::span<const std::byte> bytes);
  void flush_partial_weight();
  PlanId plan_for(const HostGraph& graph);

  const std::string name_;
  const Host& host_;
  const void* const buffer_type_;
  const LogitPrecision logits_;
  const Vocabulary vocabulary_;
  const DeviceInfo device_;

  std::mutex mutex_;
  std::unique_ptr<Workspace> workspace_;  // Null after a failure.
  PlanCache plans_;
  std::vector<Read> reads_;
  ReadAhead read_ahead_;
  PartialWeight partial_;
  std::atomic<bool> lost_data_ = false;
  std::atomic<bool> host_was_told_ = false;

  std::mutex refusals_mutex_;
  std::set<std::pair<const char*, int32_t>> refusals_;  // ggml's name, and the first input's type.
};

}  // namespace outboard::plugin
