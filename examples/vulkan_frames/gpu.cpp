#include "vulkan_frames/gpu.h"

#include <unistd.h>

#include <algorithm>
#include <string_view>

namespace vulkan {
namespace {

void check(VkResult result, const char* call) {
  if (result != VK_SUCCESS)
    throw std::runtime_error(std::string(call) + " failed with " + std::to_string(result));
}

/// Vulkan's lists take one call for the count, and one for the items.
template <typename Item, typename Call>
std::vector<Item> list_of(const Call& call) {
  uint32_t count = 0;
  call(&count, nullptr);
  std::vector<Item> items(count);
  call(&count, items.data());
  return items;
}

bool has_extension(VkPhysicalDevice device, std::string_view name) {
  const auto extensions = list_of<VkExtensionProperties>([&](uint32_t* count, auto items) {
    vkEnumerateDeviceExtensionProperties(device, nullptr, count, items);
  });
  return std::ranges::any_of(extensions, [&](auto& one) { return one.extensionName == name; });
}

void transfer_ownership(VkCommandBuffer commands, VkBuffer buffer, uint32_t from, uint32_t to) {
  constexpr VkAccessFlags kAll = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT;
  const VkBufferMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER,
                                      .srcAccessMask = kAll,
                                      .dstAccessMask = kAll,
                                      .srcQueueFamilyIndex = from,
                                      .dstQueueFamilyIndex = to,
                                      .buffer = buffer,
                                      .size = VK_WHOLE_SIZE};
  vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                       VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, nullptr, 1, &barrier, 0, nullptr);
}

}  // namespace

Gpu::Cleanup::~Cleanup() {
  for (; !empty(); pop_back()) back()();
}

Gpu::Gpu() {
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .apiVersion = VK_API_VERSION_1_2};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pApplicationInfo = &application};
  const VkResult result = vkCreateInstance(&info, nullptr, &instance_);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) throw NoGpu("no Vulkan driver is installed");
  check(result, "vkCreateInstance");
  cleanup_.emplace_back([instance = instance_] { vkDestroyInstance(instance, nullptr); });
  choose_device();
  open_device();
}

void Gpu::choose_device() {
  const auto devices = list_of<VkPhysicalDevice>(
      [&](uint32_t* count, auto items) { vkEnumeratePhysicalDevices(instance_, count, items); });
  for (VkPhysicalDevice device : devices) {
    VkPhysicalDeviceIDProperties ids{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
    VkPhysicalDeviceProperties2 all{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                    .pNext = &ids};
    vkGetPhysicalDeviceProperties2(device, &all);
    if (all.properties.apiVersion < VK_API_VERSION_1_2 ||
        !has_extension(device, VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME))
      continue;
    physical_ = device;
    name_ = all.properties.deviceName;
    std::ranges::copy(ids.deviceUUID, uuid_.begin());
    if (all.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return;
  }
  if (physical_ == VK_NULL_HANDLE) throw NoGpu("no Vulkan 1.2 device can export memory");
}

void Gpu::open_device() {
  const auto families = list_of<VkQueueFamilyProperties>([&](uint32_t* count, auto items) {
    vkGetPhysicalDeviceQueueFamilyProperties(physical_, count, items);
  });
  while ((families.at(family_).queueFlags & VK_QUEUE_COMPUTE_BIT) == 0) ++family_;
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = family_,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const std::array extensions = {VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME,
                                 VK_KHR_EXTERNAL_SEMAPHORE_FD_EXTENSION_NAME};
  exports_semaphores_ = has_extension(physical_, extensions[1]);
  const VkPhysicalDeviceVulkan12Features features{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .timelineSemaphore = VK_TRUE};
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &features,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue,
                                .enabledExtensionCount = exports_semaphores_ ? 2U : 1U,
                                .ppEnabledExtensionNames = extensions.data()};
  check(vkCreateDevice(physical_, &info, nullptr, &device_), "vkCreateDevice");
  cleanup_.emplace_back([device = device_] { vkDestroyDevice(device, nullptr); });
  vkGetDeviceQueue(device_, family_, 0, &queue_);

  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .queueFamilyIndex = family_};
  check(vkCreateCommandPool(device_, &pool, nullptr, &pool_), "vkCreateCommandPool");
  cleanup_.emplace_back(
      [device = device_, made = pool_] { vkDestroyCommandPool(device, made, nullptr); });
}

uint32_t Gpu::memory_type(uint32_t allowed, VkMemoryPropertyFlags properties) const {
  VkPhysicalDeviceMemoryProperties memory{};
  vkGetPhysicalDeviceMemoryProperties(physical_, &memory);
  for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
    const bool suits = (memory.memoryTypes[type].propertyFlags & properties) == properties;
    if (suits && (allowed >> type & 1) != 0) return type;
  }
  throw std::runtime_error("no type of memory suits a buffer");
}

Buffer Gpu::make_buffer(uint64_t bytes, VkMemoryPropertyFlags properties, bool exported,
                        bool dedicated) {
  Buffer buffer{.dedicated = dedicated};
  const VkExternalMemoryBufferCreateInfo external{
      .sType = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO,
      .handleTypes = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT};
  const VkBufferCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .pNext = exported ? &external : nullptr,
      .size = bytes,
      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  check(vkCreateBuffer(device_, &info, nullptr, &buffer.handle), "vkCreateBuffer");
  cleanup_.emplace_back(
      [device = device_, made = buffer.handle] { vkDestroyBuffer(device, made, nullptr); });

  VkMemoryRequirements needs{};
  vkGetBufferMemoryRequirements(device_, buffer.handle, &needs);
  buffer.allocation_bytes = needs.size;
  const VkMemoryDedicatedAllocateInfo owner{
      .sType = VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO, .buffer = buffer.handle};
  const VkExportMemoryAllocateInfo exporting{.sType = VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO,
                                             .pNext = dedicated ? &owner : nullptr,
                                             .handleTypes = external.handleTypes};
  const VkMemoryAllocateInfo allocation{
      .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
      .pNext = exported ? &exporting : nullptr,
      .allocationSize = needs.size,
      .memoryTypeIndex = memory_type(needs.memoryTypeBits, properties)};
  check(vkAllocateMemory(device_, &allocation, nullptr, &buffer.memory), "vkAllocateMemory");
  cleanup_.emplace_back(
      [device = device_, made = buffer.memory] { vkFreeMemory(device, made, nullptr); });
  check(vkBindBufferMemory(device_, buffer.handle, buffer.memory, 0), "vkBindBufferMemory");
  return buffer;
}

Buffer Gpu::host_buffer(uint64_t bytes) {
  Buffer buffer =
      make_buffer(bytes, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                  /*exported=*/false, /*dedicated=*/false);
  void* address = nullptr;
  check(vkMapMemory(device_, buffer.memory, 0, VK_WHOLE_SIZE, 0, &address), "vkMapMemory");
  buffer.mapped = {static_cast<std::byte*>(address), bytes};
  return buffer;
}

Buffer Gpu::exported_buffer(uint64_t bytes, bool dedicated) {
  Buffer buffer =
      make_buffer(bytes, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, /*exported=*/true, dedicated);
  const VkMemoryGetFdInfoKHR info{.sType = VK_STRUCTURE_TYPE_MEMORY_GET_FD_INFO_KHR,
                                  .memory = buffer.memory,
                                  .handleType = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT};
  const auto get =
      reinterpret_cast<PFN_vkGetMemoryFdKHR>(vkGetDeviceProcAddr(device_, "vkGetMemoryFdKHR"));
  check(get(device_, &info, &buffer.descriptor), "vkGetMemoryFdKHR");
  cleanup_.emplace_back([descriptor = buffer.descriptor] { close(descriptor); });
  return buffer;
}

Semaphore Gpu::exported_semaphore(bool timeline) {
  const VkSemaphoreTypeCreateInfo type{
      .sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
      .semaphoreType = timeline ? VK_SEMAPHORE_TYPE_TIMELINE : VK_SEMAPHORE_TYPE_BINARY};
  const VkExportSemaphoreCreateInfo exporting{
      .sType = VK_STRUCTURE_TYPE_EXPORT_SEMAPHORE_CREATE_INFO,
      .pNext = &type,
      .handleTypes = VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD_BIT};
  const VkSemaphoreCreateInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO,
                                   .pNext = &exporting};
  Semaphore semaphore;
  check(vkCreateSemaphore(device_, &info, nullptr, &semaphore.handle), "vkCreateSemaphore");
  cleanup_.emplace_back(
      [device = device_, made = semaphore.handle] { vkDestroySemaphore(device, made, nullptr); });

  const VkSemaphoreGetFdInfoKHR wanted{
      .sType = VK_STRUCTURE_TYPE_SEMAPHORE_GET_FD_INFO_KHR,
      .semaphore = semaphore.handle,
      .handleType = VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD_BIT};
  const auto get = reinterpret_cast<PFN_vkGetSemaphoreFdKHR>(
      vkGetDeviceProcAddr(device_, "vkGetSemaphoreFdKHR"));
  check(get(device_, &wanted, &semaphore.descriptor), "vkGetSemaphoreFdKHR");
  cleanup_.emplace_back([descriptor = semaphore.descriptor] { close(descriptor); });
  return semaphore;
}

// The barriers put it after earlier commands, and show its writes to the host.
VkCommandBuffer Gpu::record(const std::function<void(VkCommandBuffer)>& commands) {
  const VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                         .commandPool = pool_,
                                         .commandBufferCount = 1};
  VkCommandBuffer buffer = VK_NULL_HANDLE;
  check(vkAllocateCommandBuffers(device_, &info, &buffer), "vkAllocateCommandBuffers");
  const VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                       .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT};
  check(vkBeginCommandBuffer(buffer, &begin), "vkBeginCommandBuffer");
  const auto show_writes_to = [&](VkPipelineStageFlags stage, VkAccessFlags access) {
    const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                  .srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
                                  .dstAccessMask = access};
    vkCmdPipelineBarrier(buffer, VK_PIPELINE_STAGE_TRANSFER_BIT, stage, 0, 1, &barrier, 0, nullptr,
                         0, nullptr);
  };
  show_writes_to(VK_PIPELINE_STAGE_TRANSFER_BIT,
                 VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT);
  commands(buffer);
  show_writes_to(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  check(vkEndCommandBuffer(buffer), "vkEndCommandBuffer");
  return buffer;
}

void Gpu::give_away(VkCommandBuffer commands, const Buffer& buffer) const {
  transfer_ownership(commands, buffer.handle, family_, VK_QUEUE_FAMILY_EXTERNAL);
}

void Gpu::take_back(VkCommandBuffer commands, const Buffer& buffer) const {
  transfer_ownership(commands, buffer.handle, VK_QUEUE_FAMILY_EXTERNAL, family_);
}

void Gpu::submit(VkCommandBuffer commands, VkSemaphore wait, VkSemaphore signal, uint64_t value) {
  const uint32_t waits = wait != VK_NULL_HANDLE ? 1 : 0;
  const uint32_t signals = signal != VK_NULL_HANDLE ? 1 : 0;
  const VkTimelineSemaphoreSubmitInfo values{
      VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO, nullptr, waits, &value, signals, &value};
  const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .pNext = &values,
                          .waitSemaphoreCount = waits,
                          .pWaitSemaphores = &wait,
                          .pWaitDstStageMask = &stage,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &commands,
                          .signalSemaphoreCount = signals,
                          .pSignalSemaphores = &signal};
  check(vkQueueSubmit(queue_, 1, &info, VK_NULL_HANDLE), "vkQueueSubmit");
}

void Gpu::finish() { check(vkQueueWaitIdle(queue_), "vkQueueWaitIdle"); }

}  // namespace vulkan
