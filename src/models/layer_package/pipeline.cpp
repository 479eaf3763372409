#include "models/layer_package/pipeline.h"

#include <algorithm>

#include "runtime/border.h"

namespace outboard::layer_package {

PackagePipeline::PackagePipeline(Package package, Extent size, uint64_t memory_limit)
    : package_(std::move(package)),
      size_(size),
      memory_limit_(memory_limit != 0 ? memory_limit : UINT64_MAX),
      buffers_(plan_buffers(package_, size)),
      has_run_(package_.network.preset->phases) {}

PackagePipeline::~PackagePipeline() {
  if (!executor_) return;
  const DeviceScope scope = device_->enter();
  executor_.reset();
}

void PackagePipeline::load(Workspace& workspace) {
  workspace_ = &workspace;
  // A server's workspace has no border.
  workspace.border().with_stream(
      [&](Device& device, Stream&) { code_ = read_code_for(package_, device); });
}

FrameShape PackagePipeline::shape() const {
  const auto plane_of = [&](const PlannedBuffer& buffer) {
    return FrameShape::Plane{static_cast<uint32_t>(buffer.tokens.width),
                             static_cast<uint32_t>(buffer.tokens.height),
                             caller_bytes(package_, buffer)};
  };
  return {plane_of(buffers_[kInputBuffer]), plane_of(buffers_[kOutputBuffer]),
          static_cast<uint32_t>(has_run_.size())};
}

void PackagePipeline::bind(Workspace& workspace, Region input, Region output) {
  WorkspaceBorder& border = workspace.border();
  input_ = border.export_memory(input);
  output_ = border.export_memory(output);
  const CallerBuffers buffers{{input_.get(), input.bytes}, {output_.get(), output.bytes}};
  const uint64_t limit = std::min(memory_limit_, workspace.memory().free_bytes);
  border.with_stream([&](Device& device, Stream& stream) {
    device_ = &device;
    executor_ = std::make_unique<Executor>(package_, std::move(code_), size_, device, stream,
                                           buffers, limit);
  });
}

void PackagePipeline::queue(uint32_t phase) {
  workspace_->border().with_stream([&](Device&, Stream&) { executor_->queue(phase); });
  check_due_ = check_due_ || !has_run_[phase];
  has_run_[phase] = true;
}

void PackagePipeline::check() {
  if (!check_due_) return;
  workspace_->border().with_stream([&](Device&, Stream&) { executor_->check_guards(); });
  check_due_ = false;  // A package that has overrun a buffer goes on failing.
}

}  // namespace outboard::layer_package
