#include "vulkan_frames/shared_frame.h"

#include <algorithm>

namespace vulkan {
namespace {

outboard_frame_memory memory_of(const Buffer& buffer) {
  return {.size = sizeof(outboard_frame_memory),
          .descriptor = buffer.descriptor,
          .flags = buffer.dedicated ? uint32_t{OUTBOARD_MEMORY_DEDICATED} : 0U,
          .bytes = buffer.allocation_bytes};
}

}  // namespace

SharedFrame::SharedFrame(Gpu& gpu, const outboard_frame_work& work, const Sharing& sharing)
    : gpu_(gpu),
      sync_(sharing.sync),
      source_(gpu.host_buffer(sharing.shape.input_bytes)),
      input_(gpu.exported_buffer(sharing.shape.input_bytes, sharing.dedicated)),
      output_(gpu.exported_buffer(sharing.shape.output_bytes, sharing.dedicated)),
      result_(gpu.host_buffer(sharing.shape.output_bytes)) {
  const outboard_frame_memory input = memory_of(input_);
  const outboard_frame_memory output = memory_of(output_);
  outboard_frame_options options{.size = sizeof options,
                                 .device = sharing.device,
                                 .device_uuid = sharing.device == nullptr ? gpu.uuid() : nullptr,
                                 .input = &input,
                                 .output = &output};
  outboard_frame_semaphore input_ready{};
  outboard_frame_semaphore output_ready{};
  if (sync_ != Sync::host) {
    const bool timeline = sync_ == Sync::timeline;
    const uint32_t flags = timeline ? uint32_t{OUTBOARD_SEMAPHORE_TIMELINE} : 0U;
    input_ready_ = gpu.exported_semaphore(timeline);
    output_ready_ = gpu.exported_semaphore(timeline);
    input_ready = {sizeof input_ready, input_ready_.descriptor, flags};
    output_ready = {sizeof output_ready, output_ready_.descriptor, flags};
    options.input_ready = &input_ready;
    options.output_ready = &output_ready;
  }
  record_commands();
  require_ok(outboard_frame_create(&work, &options, &frame_));
}

// Whatever is not in use is spoilt, so that work out of order cannot give the right result.
void SharedFrame::record_commands() {
  const auto copy = [](VkCommandBuffer commands, const Buffer& to, const Buffer& from) {
    const VkBufferCopy all{.size = std::max(to.mapped.size(), from.mapped.size())};
    vkCmdCopyBuffer(commands, from.handle, to.handle, 1, &all);
  };
  const auto spoil = [](VkCommandBuffer commands, const Buffer& buffer) {
    vkCmdFillBuffer(commands, buffer.handle, 0, VK_WHOLE_SIZE, UINT32_MAX);
  };
  draw_ = gpu_.record([&](VkCommandBuffer commands) {
    spoil(commands, output_);
    copy(commands, input_, source_);
    gpu_.give_away(commands, input_);
    gpu_.give_away(commands, output_);
  });
  show_ = gpu_.record([&](VkCommandBuffer commands) {
    gpu_.take_back(commands, input_);
    gpu_.take_back(commands, output_);
    copy(commands, result_, output_);
    spoil(commands, input_);
  });
}

std::span<const std::byte> SharedFrame::process(std::span<const std::byte> input, size_t frames) {
  std::ranges::copy(input, source_.mapped.begin());
  for (size_t queued = 0; queued < frames; ++queued) {
    const uint64_t value = ++count_;
    gpu_.submit(draw_, VK_NULL_HANDLE, input_ready_.handle, value);
    if (sync_ == Sync::host) gpu_.finish();
    require_ok(outboard_frame_launch(frame_, value, value));
    if (sync_ == Sync::host) require_ok(outboard_frame_wait(frame_));
    gpu_.submit(show_, output_ready_.handle, VK_NULL_HANDLE, value);
  }
  gpu_.finish();
  require_ok(outboard_frame_wait(frame_));  // Returns at once, with the frame's failure if any.
  return result_.mapped;
}

double SharedFrame::last_milliseconds() const {
  double milliseconds = 0;
  require_ok(outboard_frame_last_milliseconds(frame_, &milliseconds));
  return milliseconds;
}

}  // namespace vulkan
