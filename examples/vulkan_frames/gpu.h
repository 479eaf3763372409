// As much Vulkan as it takes to export buffers and semaphores, and to copy between buffers.
#pragma once

#include <vulkan/vulkan.h>

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace vulkan {

struct NoGpu : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Buffer {
  VkBuffer handle = VK_NULL_HANDLE;
  VkDeviceMemory memory = VK_NULL_HANDLE;
  uint64_t allocation_bytes = 0;  ///< Often more than was asked for.
  bool dedicated = false;
  int descriptor = -1;          ///< If it is exported.
  std::span<std::byte> mapped;  ///< If it is the host's.
};

struct Semaphore {
  VkSemaphore handle = VK_NULL_HANDLE;
  int descriptor = -1;
};

/// One GPU with one queue. All that it makes lasts as long as it does.
class Gpu {
 public:
  /// Takes the first device that can export memory, a real GPU before any other.
  Gpu();
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  const std::string& name() const { return name_; }
  const uint8_t* uuid() const { return uuid_.data(); }
  bool exports_semaphores() const { return exports_semaphores_; }

  Buffer host_buffer(uint64_t bytes);
  Buffer exported_buffer(uint64_t bytes, bool dedicated);
  Semaphore exported_semaphore(bool timeline);

  /// Commands that can be submitted again and again.
  VkCommandBuffer record(const std::function<void(VkCommandBuffer)>& commands);
  /// Barriers that hand a buffer to another API, and take it back.
  void give_away(VkCommandBuffer commands, const Buffer& buffer) const;
  void take_back(VkCommandBuffer commands, const Buffer& buffer) const;

  /// Either semaphore may be null. `value` is for timelines.
  void submit(VkCommandBuffer commands, VkSemaphore wait, VkSemaphore signal, uint64_t value);
  void finish();

 private:
  /// Runs its steps backwards, also when the constructor fails.
  struct Cleanup : std::vector<std::function<void()>> {
    ~Cleanup();
  };

  void choose_device();
  void open_device();
  Buffer make_buffer(uint64_t bytes, VkMemoryPropertyFlags properties, bool exported,
                     bool dedicated);
  uint32_t memory_type(uint32_t allowed, VkMemoryPropertyFlags properties) const;

  Cleanup cleanup_;
  VkInstance instance_ = VK_NULL_HANDLE;
  VkPhysicalDevice physical_ = VK_NULL_HANDLE;
  VkDevice device_ = VK_NULL_HANDLE;
  VkQueue queue_ = VK_NULL_HANDLE;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  uint32_t family_ = 0;
  std::string name_;
  std::array<uint8_t, VK_UUID_SIZE> uuid_{};
  bool exports_semaphores_ = false;
};

}  // namespace vulkan
