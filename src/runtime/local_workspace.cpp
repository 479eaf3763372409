#include "runtime/local_workspace.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/log.h"
#include "graph/validate.h"

namespace outboard {
namespace {

void require_length(Region region, size_t bytes) {
  require(region.bytes == bytes, "{} bytes were given for a region of {}", bytes, region.bytes);
}

ByteSource source_of(std::span<const std::byte>& rest) {
  return [&rest](std::span<std::byte> piece) {
    std::memcpy(piece.data(), rest.data(), piece.size());
    rest = rest.subspan(piece.size());
  };
}

bool needs_buffer_memory(const Value& value) {
  return value.storage == Storage::buffer && !value.layout.empty();
}

std::vector<BufferId> buffers_of(const Graph& graph) {
  std::vector<BufferId> buffers;
  for (const Value& value : graph.values) {
    if (value.storage == Storage::buffer) buffers.push_back(value.handle);
  }
  std::ranges::sort(buffers);
  buffers.erase(std::unique(buffers.begin(), buffers.end()), buffers.end());
  return buffers;
}

size_t size_of(const Graph& graph) {
  return graph.values.size() + graph.nodes.size() + graph.temporaries.size();
}

}  // namespace

LocalWorkspace::LocalWorkspace(std::shared_ptr<MemoryPool> pool, const WorkspaceOptions& options)
    : pool_(std::move(pool)),
      fuse_(options.fuse),
      stream_(pool_->device().create_stream(options.priority)) {}

LocalWorkspace::~LocalWorkspace() {
  try {
    stream_->synchronize();
  } catch (const Error& error) {
    log::debug("while closing a workspace: {}", error.what());
  }
}

MemoryReport LocalWorkspace::memory() { return {pool_->available(), pool_->limit()}; }

BufferId LocalWorkspace::allocate(uint64_t bytes) {
  require(buffers_.size() < kMaxBuffers && last_buffer_ < UINT32_MAX,
          "a workspace holds at most {} buffers", kMaxBuffers);
  buffers_.try_emplace(last_buffer_ + 1, *pool_, *stream_, bytes);
  return ++last_buffer_;
}

void LocalWorkspace::free(BufferId buffer) {
  find_buffer(buffer);
  stream_->synchronize();
  std::erase_if(plans_, [&](const auto& entry) {
    return std::ranges::binary_search(entry.second.buffers, buffer);
  });
  buffers_.erase(buffer);
  if (plans_.empty()) {
    scratch_ = {};
    work_ = {};
  }
}

void LocalWorkspace::write(Region to, std::span<const std::byte> bytes) {
  require_length(to, bytes.size());
  write_from(to, source_of(bytes));
}

void LocalWorkspace::write_from(Region to, const ByteSource& source) {
  Buffer& buffer = checked(to);
  if (to.bytes > 0) stream_->upload(buffer.for_writing(to.offset, to.bytes), to.bytes, source);
}

void LocalWorkspace::fill(Region to, uint8_t value) {
  Buffer& buffer = checked(to);
  if (to.bytes > 0) stream_->fill(buffer.for_writing(to.offset, to.bytes), to.bytes, value);
}

void LocalWorkspace::copy(Region to, Region from) {
  Buffer& destination = checked(to);
  const Buffer& source = checked(from);
  require_length(to, from.bytes);
  if (to.bytes == 0) return;
  require(to.buffer != from.buffer || to.offset + to.bytes <= from.offset ||
              from.offset + from.bytes <= to.offset,
          "the regions of a copy overlap");
  source.copy_out(from.offset, from.bytes, destination.for_writing(to.offset, to.bytes));
}

void LocalWorkspace::read(Region from, std::span<std::byte> bytes) {
  require_length(from, bytes.size());
  read_to(from, [&](std::span<const std::byte> piece) {
    std::memcpy(bytes.data(), piece.data(), piece.size());
    bytes = bytes.subspan(piece.size());
  });
}

void LocalWorkspace::read_to(Region from, const ByteSink& sink) {
  const Buffer& buffer = checked(from);
  if (from.bytes > 0) buffer.download(from.offset, from.bytes, sink);
}

void LocalWorkspace::write_weight(Region to, std::span<const std::byte> bytes) {
  require_length(to, bytes.size());
  write_weight_from(to, source_of(bytes));
}

void LocalWorkspace::write_weight_from(Region to, const ByteSource& source) {
  Buffer& buffer = checked(to);
  if (to.bytes > 0) buffer.write_weight(to.offset, to.bytes, source);
}

void LocalWorkspace::mark_weight(Region region) {
  Buffer& buffer = checked(region);
  if (region.bytes > 0) buffer.mark_weight(region.offset, region.bytes);
}

PlanId LocalWorkspace::prepare(Graph graph) {
  const PlanId id = ++last_plan_;
  validate(graph, [this](BufferId buffer) { return find_buffer(buffer).size(); });
  size_t held = size_of(graph);
  for (const auto& entry : plans_) held += size_of(entry.second.graph);
  require(plans_.size() < kMaxPlans && held <= kMaxPreparedValues,
          "a workspace holds at most {} plans, of {} values and nodes together: drop some",
          kMaxPlans, kMaxPreparedValues);
  std::vector<BufferId> buffers = buffers_of(graph);
  Prepared prepared{std::move(graph), std::move(buffers)};
  compile(prepared);
  log::debug("plan {}: {} nodes in {} steps", id, prepared.graph.nodes.size(), prepared.step_count);
  plans_.emplace(id, std::move(prepared));
  return id;
}

void LocalWorkspace::drop(PlanId plan) { plans_.erase(plan); }

void LocalWorkspace::run(PlanId plan) {
  Prepared& prepared = find_plan(plan);
  if (!prepared.program || prepared.moves != moves_under(prepared)) compile(prepared);
  grow(work_, prepared.program->work_bytes());
  prepared.program->run(work_.memory.get());
}

FenceId LocalWorkspace::fence() {
  fences_.push_back(stream_->record());
  if (fences_.size() > kTimedFences) fences_.pop_front();
  return ++last_fence_;
}

void LocalWorkspace::wait(FenceId fence) {
  Event* event = find_fence(fence);
  (event != nullptr ? event : fences_.front().get())->wait();
  require(!stream_->take_index_fault(), "a graph used a row id that lies outside its table");
}

bool LocalWorkspace::poll(FenceId fence) {
  Event* event = find_fence(fence);
  return (event != nullptr ? event : fences_.front().get())->reached();
}

double LocalWorkspace::seconds_between(FenceId first, FenceId second) {
  Event* earlier = find_fence(first);
  Event* later = find_fence(second);
  require(earlier != nullptr && later != nullptr, "only the newest {} fences keep their times",
          kTimedFences);
  wait(std::max(first, second));
  return later->seconds_since(*earlier);
}

Buffer& LocalWorkspace::find_buffer(BufferId id) {
  const auto found = buffers_.find(id);
  require(found != buffers_.end(), "no buffer {}: it was freed, or never allocated", id);
  return found->second;
}

Buffer& LocalWorkspace::checked(Region region) {
  Buffer& buffer = find_buffer(region.buffer);
  require(region.offset <= buffer.size() && region.bytes <= buffer.size() - region.offset,
          "{} bytes at offset {} lie outside buffer {} of {} bytes", region.bytes, region.offset,
          region.buffer, buffer.size());
  return buffer;
}

LocalWorkspace::Prepared& LocalWorkspace::find_plan(PlanId id) {
  const auto found = plans_.find(id);
  require(found != plans_.end(),
          "no plan {}: it was never prepared, or dropped, or a buffer that it uses was freed", id);
  return found->second;
}

// Null for a fence so old that its event is gone.
Event* LocalWorkspace::find_fence(FenceId id) {
  require(id > 0 && id <= last_fence_, "no fence {}", id);
  const FenceId age = last_fence_ - id;
  return age < fences_.size() ? fences_[fences_.size() - 1 - age].get() : nullptr;
}

void LocalWorkspace::grow(Arena& arena, uint64_t bytes) {
  if (bytes <= arena.bytes) return;
  stream_->synchronize();
  arena = {.moves = arena.moves + 1};
  // A little extra, or a growing context would move the arena with every new plan.
  const uint64_t roomy = bytes + std::min(bytes, pool_->limit()) / 8;
  const uint64_t size = roomy <= pool_->available() ? roomy : bytes;
  arena.memory = pool_->reserve_and_allocate(size);
  arena.bytes = size;
  stream_->fill(arena.memory.get(), size, 0);
}

// The counts only rise, so their sum changes whenever one of them does.
uint64_t LocalWorkspace::moves_under(const Prepared& prepared) {
  uint64_t moves = scratch_.moves;
  for (const BufferId buffer : prepared.buffers) moves += find_buffer(buffer).moves();
  return moves;
}

// Commits the memory under every view, so that none moves afterwards, and points matrix products at
// packed weights where the device has them.
Graph LocalWorkspace::settle_memory(Graph graph) {
  const auto weight_under = [&](const Value& value) {
    const bool whole = needs_buffer_memory(value) && value.layout.is_dense();
    return whole ? find_buffer(value.handle).weight_at(value.offset, value.layout.span_bytes())
                 : nullptr;
  };
  const auto settle = [&](ValueId id, auto commit) {
    if (id == kNoValue || !needs_buffer_memory(graph.values[id])) return;
    const Value& value = graph.values[id];
    (find_buffer(value.handle).*commit)(value.offset, value.layout.span_bytes());
  };
  const auto is_product = [](const Node& node) {
    return node.op == Op::matmul || node.op == Op::matmul_experts;
  };
  for (const Node& node : graph.nodes) settle(node.output, &Buffer::for_writing);
  for (const Node& node : graph.nodes) {
    for (int i = 0; i < kMaxInputs; ++i) {
      const bool packable = is_product(node) && i == 0 && weight_under(graph.input(node, 0));
      if (!packable) settle(node.inputs[i], &Buffer::for_reading);
    }
  }
  for (Node& node : graph.nodes) {
    if (!is_product(node)) continue;
    Value matrix = graph.input(node, 0);
    Weight* weight = weight_under(matrix);
    if (weight == nullptr) continue;
    matrix.layout = Layout::dense(matrix.layout.type, matrix.layout.shape);
    if (!weight->pack(*stream_, matrix.layout)) continue;
    matrix.storage = Storage::packed_weight;
    node.inputs[0] = graph.add_value(matrix);
  }
  return graph;
}

void LocalWorkspace::compile(Prepared& prepared) {
  prepared.program.reset();
  const Plan plan = make_plan(settle_memory(prepared.graph),
                              fuse_ ? pool_->device().patterns() : std::span<const Pattern>());
  grow(scratch_, plan.scratch.bytes);
  const auto locate = [this](const Value& value) -> std::byte* {
    if (value.layout.empty()) return nullptr;
    Buffer& buffer = find_buffer(value.handle);
    const uint64_t bytes = value.layout.span_bytes();
    return value.storage == Storage::packed_weight ? buffer.weight_at(value.offset, bytes)->packed()
                                                   : buffer.for_reading(value.offset, bytes);
  };
  prepared.program = stream_->compile(bind_steps(plan, scratch_.memory.get(), locate));
  prepared.moves = moves_under(prepared);
  prepared.step_count = plan.steps.size();
}

}  // namespace outboard
