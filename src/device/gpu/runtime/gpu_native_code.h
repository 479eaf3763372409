#pragma once

#include "device/gpu/runtime/api.h"
#include "device/native_code.h"

namespace outboard::gpu {

class GpuDevice;

class GpuNativeCode final : public NativeCode {
 public:
  /// `index` counts this vendor's GPUs.
  GpuNativeCode(GpuDevice& device, int index) : device_(device), index_(index) {}

  std::string target() const override;
  std::unique_ptr<CodeObject> load(std::span<const std::byte> image) override;
  void launch(Stream& stream, std::span<const NativeLaunch> launches) override;
  std::unique_ptr<Recording> record(Stream& stream,
                                    std::span<const NativeLaunch> launches) override;

 private:
  GpuDevice& device_;
  int index_;
};

}  // namespace outboard::gpu
