// A frame whose input and output are Vulkan's buffers. This is the part to copy.
#pragma once

#include <outboard/frame.h>

#include "vulkan_frames/gpu.h"

namespace vulkan {

/// What Outboard refused, and why.
struct Refusal : std::runtime_error {
  explicit Refusal(outboard_status code) : runtime_error(outboard_last_error()), status(code) {}
  outboard_status status;
};

inline void require_ok(outboard_status status) {
  if (status != OUTBOARD_OK) throw Refusal(status);
}

/// How Vulkan's work and Outboard's are kept in order.
enum class Sync : uint8_t { host, binary, timeline };

struct Sharing {
  const char* device = nullptr;  ///< Outboard's name for the GPU. Null finds it by its UUID.
  Sync sync = Sync::timeline;
  bool dedicated = false;
  outboard_frame_shape shape{};  ///< Says how large to make the buffers.
};

class SharedFrame {
 public:
  SharedFrame(Gpu& gpu, const outboard_frame_work& work, const Sharing& sharing);
  ~SharedFrame() { outboard_frame_free(frame_); }
  SharedFrame(const SharedFrame&) = delete;
  SharedFrame& operator=(const SharedFrame&) = delete;

  /// Copies stand in for a renderer that draws the input and shows the output. Returns the output
  /// of the last of so many frames, which is valid until the next call.
  std::span<const std::byte> process(std::span<const std::byte> input, size_t frames);
  double last_milliseconds() const;

 private:
  void record_commands();

  Gpu& gpu_;
  Sync sync_;
  Buffer source_;
  Buffer input_;
  Buffer output_;
  Buffer result_;
  Semaphore input_ready_;
  Semaphore output_ready_;
  VkCommandBuffer draw_ = VK_NULL_HANDLE;
  VkCommandBuffer show_ = VK_NULL_HANDLE;
  uint64_t count_ = 0;
  outboard_frame frame_{};
};

}  // namespace vulkan
