#include "ggml_plugin/session.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

namespace outboard::plugin {

Session::Session(std::string name, std::unique_ptr<Workspace> workspace, const Host& host,
                 const void* buffer_type, LogitPrecision logits)
    : name_(std::move(name)),
      host_(host),
      buffer_type_(buffer_type),
      logits_(logits),
      vocabulary_(host),
      device_(workspace->device()),
      workspace_(std::move(workspace)) {}

template <typename Action>
bool Session::attempt(const Action& action) {
  if (!workspace_) return false;
  try {
    action();
    return true;
  } catch (const std::exception& error) {
    give_up(error.what());
    return false;
  }
}

template <typename Action>
bool Session::in_order(const Action& action) {
  read_ahead_.discard();
  return attempt([&] {
    flush_partial_weight();
    action();
  });
}

void Session::give_up(const char* cause) {
  log::error("the device {} has failed, and nothing more will run on it: {}", name_, cause);
  // First, so that a server is told, and nothing arrives in the reads afterwards.
  workspace_.reset();
  // llama-server would go on and fail every request, where its supervisor could start it afresh.
  // No exit handlers: they would call back in here.
  if (environment_flag("OUTBOARD_EXIT_ON_FAILURE")) {
    static_cast<void>(std::fflush(stdout));
    std::_Exit(EXIT_FAILURE);
  }
  spoil_reads();
}

// Bytes of all ones are NaN in every float type. Others get zero: a host aborts on a wild token id.
void Session::spoil_reads() {
  for (const Read& read : std::exchange(reads_, {})) {
    const bool floats = read.type && is_float(*read.type);
    std::ranges::fill(read.bytes, floats ? std::byte{0xff} : std::byte{0});
    lost_data_ = true;
  }
}

MemoryReport Session::memory() {
  const std::scoped_lock lock(mutex_);
  MemoryReport report{0, device_.memory_bytes};
  attempt([&] { report = workspace_->memory(); });
  return report;
}

bool Session::supports(const ggml::Tensor& node) {
  const std::string refusal = vocabulary_.refusal(node, device_);
  // ggml would not send a node that works in place after its refused input to the CPU.
  if (refusal.empty()) {
    return node.view_of == nullptr || !vocabulary_.computes(node) || supports(*node.view_of);
  }
  const char* op = host_.describe_op(&node);
  const int32_t type = (node.sources[0] != nullptr ? *node.sources[0] : node).type;
  const std::scoped_lock lock(refusals_mutex_);
  if (refusals_.emplace(op, type).second) {
    log::warn("{} of {} is left to this machine's CPU, which can be slow: {}", op,
              host_.type_name(type), refusal);
  }
  return false;
}

std::unique_ptr<Allocation> Session::allocate(uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Allocation> allocation;
  const bool alive = attempt([&] {
    try {
      allocation = std::make_unique<Allocation>(*this, workspace_->allocate(bytes), bytes);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::out_of_memory) throw;
      log::error("cannot allocate {} on {}: {}", format_bytes(bytes), name_, error.what());
    }
  });
  if (!alive) host_was_told_ = true;
  return allocation;
}

void Session::free(std::unique_ptr<Allocation> allocation) {
  const std::scoped_lock lock(mutex_);
  plans_.forget(allocation->buffer);
  read_ahead_.forget();
  in_order([&] { workspace_->free(allocation->buffer); });
}

void Session::clear(const Allocation& allocation, uint8_t value) {
  const std::scoped_lock lock(mutex_);
  const Region all{allocation.buffer, 0, allocation.bytes};
  if (!in_order([&] { workspace_->fill(all, value); })) lost_data_ = true;
}

void Session::write(const ggml::Tensor& tensor, uint64_t offset, std::span<const std::byte> bytes) {
  const std::scoped_lock lock(mutex_);
  read_ahead_.discard();
  const bool written = attempt([&] {
    if (is_weight(tensor) && gather_weight(tensor, offset, bytes)) return;
    flush_partial_weight();
    workspace_->write(region_of(tensor, offset, bytes.size()), bytes);
  });
  if (!written) lost_data_ = true;
}

void Session::fill(const ggml::Tensor& tensor, uint64_t offset, uint64_t bytes, uint8_t value) {
  const std::scoped_lock lock(mutex_);
  const Region region = region_of(tensor, offset, bytes);
  if (!in_order([&] { workspace_->fill(region, value); })) lost_data_ = true;
}

void Session::read(const ggml::Tensor& tensor, uint64_t offset, std::span<std::byte> bytes) {
  bool done = bytes.empty();
  if (!done && host_.usage_of(tensor.root().buffer) == ggml::Usage::compute) {
    const std::scoped_lock lock(mutex_);
    const Region region = region_of(tensor, offset, bytes.size());
    attempt([&] { done = read_ahead_.read(region, bytes, *workspace_); });
  }
  if (!done) start_read(tensor, offset, bytes);
  finish_reads();
}

void Session::start_read(const ggml::Tensor& tensor, uint64_t offset, std::span<std::byte> bytes) {
  if (bytes.empty()) return;  // Such a tensor may have no buffer.
  const std::scoped_lock lock(mutex_);
  reads_.push_back({bytes, vocabulary_.type_of(tensor)});
  const Region region = region_of(tensor, offset, bytes.size());
  const bool started = in_order([&] {
    if (holds_logit_rows(tensor, offset, bytes.size())) {
      workspace_->read_logits(region, bytes, static_cast<uint32_t>(tensor.shape[0]), logits_);
    } else {
      workspace_->read(region, bytes);
    }
  });
  if (!started) spoil_reads();
}

void Session::finish_reads() {
  const std::scoped_lock lock(mutex_);
  if (!reads_.empty() && attempt([&] { workspace_->finish(); })) reads_.clear();
}

bool Session::copy(const ggml::Tensor& to, const ggml::Tensor& from) {
  if (from.empty()) return true;
  if (host_.type_of(from.root().buffer) != buffer_type_) return false;
  const uint64_t bytes = host_.bytes_of(&from);
  const Region source = region_of(from, 0, bytes);
  const Region destination = region_of(to, 0, bytes);
  if (source.buffer == destination.buffer && source.offset < destination.offset + bytes &&
      destination.offset < source.offset + bytes) {
    return false;
  }
  const std::scoped_lock lock(mutex_);
  if (!in_order([&] { workspace_->copy(destination, source); })) lost_data_ = true;
  return true;
}

bool Session::compute(const ggml::Graph& graph) {
  const HostGraph given{host_.uid_of(graph), host_.nodes_of(graph)};
  const std::scoped_lock lock(mutex_);
  const bool queued = in_order([&] {
    const PlanId plan = plan_for(given);
    workspace_->run(plan);
    read_ahead_.ran(plan);
  });
  if (!queued) host_was_told_ = true;
  return queued;
}

PlanId Session::plan_for(const HostGraph& graph) {
  if (const std::optional<PlanId> plan = plans_.recognise(graph)) return *plan;
  Translation translation = translate(graph.nodes, host_, vocabulary_, buffer_type_);
  // Some hosts say that a buffer holds weights only after they have filled it.
  for (const ggml::Tensor* source : translation.sources) {
    if (is_weight(*source) &&
        allocation_of(host_, *source).weights.insert(offset_of(*source)).second) {
      workspace_->mark_weight(region_of(*source, 0, host_.bytes_of(source)));
    }
  }
  return plans_.find_or_prepare(graph, std::move(translation), *workspace_);
}

Region Session::region_of(const ggml::Tensor& tensor, uint64_t offset, uint64_t bytes) const {
  return {allocation_of(host_, tensor).buffer, offset_of(tensor) + offset, bytes};
}

bool Session::is_weight(const ggml::Tensor& tensor) const {
  return tensor.view_of == nullptr && host_.usage_of(tensor.buffer) == ggml::Usage::weights;
}

// Nothing but llama.cpp's name for them tells logits from embeddings.
bool Session::holds_logit_rows(const ggml::Tensor& tensor, uint64_t offset, uint64_t bytes) const {
  if (std::strncmp(tensor.name.data(), "result_output", tensor.name.size()) != 0) return false;
  if (vocabulary_.type_of(tensor) != Type::f32 || tensor.shape[0] > UINT32_MAX) return false;
  const Layout layout{Type::f32, tensor.shape, tensor.strides};
  const auto row_bytes = static_cast<uint64_t>(layout.row_bytes());
  return !layout.empty() && layout.is_dense() && offset % row_bytes == 0 && bytes % row_bytes == 0;
}

// Takes a whole weight, or the next of its pieces in order. Any other write is an ordinary one.
bool Session::gather_weight(const ggml::Tensor& tensor, uint64_t offset,
                            std::span<const std::byte> bytes) {
  const Region whole = region_of(tensor, 0, host_.bytes_of(&tensor));
  if (offset == 0) {
    flush_partial_weight();
    partial_.whole = whole;
  }
  if (offset != partial_.bytes.size() || whole.buffer != partial_.whole.buffer ||
      whole.offset != partial_.whole.offset || whole.bytes != partial_.whole.bytes) {
    return false;
  }
  if (bytes.size() < whole.bytes) {
    partial_.bytes.reserve(whole.bytes);
    partial_.bytes.insert(partial_.bytes.end(), bytes.begin(), bytes.end());
    if (partial_.bytes.size() < whole.bytes) return true;
    bytes = partial_.bytes;
  }
  workspace_->write_weight(whole, bytes);
  allocation_of(host_, tensor).weights.insert(whole.offset);
  partial_ = {};
  return true;
}

void Session::flush_partial_weight() {
  if (partial_.bytes.empty()) return;
  const PartialWeight partial = std::exchange(partial_, {});
  workspace_->write({partial.whole.buffer, partial.whole.offset, partial.bytes.size()},
                    partial.bytes);
}

}  // namespace outboard::plugin
