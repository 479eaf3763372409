#include "device/gpu/runtime/foreign.h"

#include <fcntl.h>
#include <unistd.h>

#include "device/gpu/runtime/vendor.h"

namespace outboard::gpu {
namespace {

class ImportedMemory {
 public:
  ImportedMemory(const ForeignMemory& foreign, const DeviceInfo& gpu)
      : descriptor_(foreign.descriptor) {
    const auto require_success = [&](cudaError_t status) {
      if (status == cudaSuccess) return;
      cudaGetLastError();
      fail(ErrorCode::invalid_argument,
           "cannot import descriptor {} ({}): it must be an opaque one that Vulkan exported on {}, "
           "of an allocation of {} bytes that is {}dedicated",
           foreign.descriptor, cudaGetErrorString(status), gpu.name, foreign.allocation_bytes,
           foreign.dedicated ? "" : "not ");
    };
    cudaExternalMemoryHandleDesc handle{};
    handle.type = cudaExternalMemoryHandleTypeOpaqueFd;
    handle.handle.fd = descriptor_.number();
    handle.size = foreign.allocation_bytes;
    handle.flags = foreign.dedicated ? cudaExternalMemoryDedicated : 0;
    cudaExternalMemory_t memory = nullptr;
    require_success(cudaImportExternalMemory(&memory, &handle));
    descriptor_.note_import();
    memory_.reset(memory);

    cudaExternalMemoryBufferDesc whole{};
    whole.size = foreign.allocation_bytes;
    void* mapping = nullptr;
    require_success(cudaExternalMemoryGetMappedBuffer(&mapping, memory, &whole));
    mapping_.reset(mapping);
  }

  std::byte* address() const { return static_cast<std::byte*>(mapping_.get()); }

 private:
  DriverDescriptor descriptor_;
  Owned<cudaExternalMemory_t, cudaDestroyExternalMemory> memory_;
  std::unique_ptr<void, decltype(&vendor::unmap)> mapping_{nullptr, vendor::unmap};
};

}  // namespace

DriverDescriptor::DriverDescriptor(int original) : number_(fcntl(original, F_DUPFD_CLOEXEC, 0)) {
  require(number_ >= 0, "{} is not an open file descriptor", original);
}

DriverDescriptor::~DriverDescriptor() {
  if (!imported_ || !vendor::imports_close_descriptors()) close(number_);
}

Memory import_descriptor(const ForeignMemory& foreign, const DeviceInfo& gpu) {
  const auto imported = std::make_shared<ImportedMemory>(foreign, gpu);
  return {imported, imported->address() + foreign.offset};
}

void require_on_gpu(const std::byte* address, uint64_t bytes, const DeviceInfo& gpu) {
  const uint64_t known = vendor::bytes_at(address, gpu.ordinal);
  require(known > 0, "the imported memory is not on {}", gpu.name);
  require(bytes <= known, "the imported memory is too small: it has {} bytes, and {} are needed",
          known, bytes);
}

GpuSemaphore::GpuSemaphore(const ForeignSemaphore& foreign, const DeviceInfo& gpu)
    : descriptor_(foreign.descriptor) {
  cudaExternalSemaphoreHandleDesc handle{};
  handle.type = vendor::semaphore_type(foreign.timeline);
  handle.handle.fd = descriptor_.number();
  cudaExternalSemaphore_t semaphore = nullptr;
  if (const cudaError_t status = cudaImportExternalSemaphore(&semaphore, &handle);
      status != cudaSuccess) {
    cudaGetLastError();
    fail(ErrorCode::invalid_argument,
         "cannot import descriptor {} ({}): it must be an opaque one that Vulkan exported on {}, "
         "of a {} semaphore",
         foreign.descriptor, cudaGetErrorString(status), gpu.name,
         foreign.timeline ? "timeline" : "binary");
  }
  descriptor_.note_import();
  semaphore_.reset(semaphore);
}

void GpuSemaphore::queue_wait(cudaStream_t stream, uint64_t value) {
  cudaExternalSemaphore_t semaphore = semaphore_.get();
  cudaExternalSemaphoreWaitParams parameters{};
  parameters.params.fence.value = value;
  check(cudaWaitExternalSemaphoresAsync(&semaphore, &parameters, 1, stream),
        "to wait for a semaphore");
}

void GpuSemaphore::queue_signal(cudaStream_t stream, uint64_t value) {
  cudaExternalSemaphore_t semaphore = semaphore_.get();
  cudaExternalSemaphoreSignalParams parameters{};
  parameters.params.fence.value = value;
  check(cudaSignalExternalSemaphoresAsync(&semaphore, &parameters, 1, stream),
        "to signal a semaphore");
}

}  // namespace outboard::gpu
