#include "api/frames/arguments.h"

#include <algorithm>

#include "api/barrier.h"
#include "api/pixels.h"
#include "device/local_devices.h"
#include "models/layer_package/pipeline.h"
#include "models/swin/pipeline.h"

namespace outboard::api {
namespace {

std::optional<ForeignMemory> frame_memory_of(const outboard_frame_memory* given, const char* name) {
  if (given == nullptr) return {};
  const outboard_frame_memory memory = read_struct(given, name);
  require_known_flags(memory.flags, OUTBOARD_MEMORY_DEDICATED, name);
  require(memory.offset <= memory.bytes, "the offset of `{}` is {}, and it has only {} bytes", name,
          memory.offset, memory.bytes);
  const uint64_t bytes = memory.bytes - memory.offset;
  if (memory.address != nullptr) {
    std::byte* first = static_cast<std::byte*>(memory.address) + memory.offset;
    return ForeignMemory{Memory(first, [](std::byte* /*the caller's*/) {}), bytes};
  }
  require(memory.descriptor > 0, "`{}` needs an address, or a descriptor above 0", name);
  return ForeignMemory{.bytes = bytes,
                       .descriptor = memory.descriptor,
                       .allocation_bytes = memory.bytes,
                       .offset = memory.offset,
                       .dedicated = (memory.flags & OUTBOARD_MEMORY_DEDICATED) != 0};
}

std::optional<ForeignSemaphore> frame_semaphore_of(const outboard_frame_semaphore* given,
                                                   const char* name) {
  if (given == nullptr) return {};
  const outboard_frame_semaphore semaphore = read_struct(given, name);
  require_known_flags(semaphore.flags, OUTBOARD_SEMAPHORE_TIMELINE, name);
  require(semaphore.descriptor > 0, "`{}` needs a descriptor above 0", name);
  return ForeignSemaphore{semaphore.descriptor,
                          (semaphore.flags & OUTBOARD_SEMAPHORE_TIMELINE) != 0};
}

std::string gpu_with_uuid(const uint8_t* uuid) {
  const LocalDevices local = list_local_devices();
  for (const DeviceInfo& device : local.devices) {
    if (device.kind != DeviceKind::cpu && std::equal(device.uuid.begin(), device.uuid.end(), uuid))
      return device.name;
  }
  fail(ErrorCode::device_failure, "no GPU here has this `device_uuid`{}{}",
       local.note.empty() ? "" : ": ", local.note);
}

}  // namespace

std::unique_ptr<FramePipeline> pipeline_for(const outboard_frame_work& work) {
  if (work.package == nullptr) {
    return std::make_unique<swin::UpscalerPipeline>(swin::UpscalerPipeline::Settings{
        .model = std::string(text_or(work.model, swin::kDefaultModel)),
        .precision = precision_of(work.flags, "work"),
        .size = {work.width, work.height},
        .input = pixel_layout_of(work.input_format, work.input_pitch),
        .output = pixel_layout_of(work.output_format, work.output_pitch),
        .memory_limit = work.memory_limit});
  }
  require(work.model == nullptr, "a frame runs a `model` or a `package`, not both");
  require(work.input_format == 0 && work.output_format == 0 && work.input_pitch == 0 &&
              work.output_pitch == 0 && work.flags == 0,
          "a package has no use for pixel formats, pitches or a precision");
  require(std::max(work.width, work.height) <= INT32_MAX, "a frame cannot be {} x {}", work.width,
          work.height);
  const layer_package::Extent size{static_cast<int32_t>(work.width),
                                   static_cast<int32_t>(work.height)};
  return std::make_unique<layer_package::PackagePipeline>(work.package, size, work.memory_limit);
}

FrameImports imports_of(const outboard_frame_options& options) {
  return {frame_memory_of(options.input, "input"), frame_memory_of(options.output, "output"),
          frame_semaphore_of(options.input_ready, "input_ready"),
          frame_semaphore_of(options.output_ready, "output_ready")};
}

std::string frame_device_name(const outboard_frame_work& work,
                              const outboard_frame_options& options) {
  if (options.device_uuid != nullptr) {
    require(options.device == nullptr, "a frame takes a `device` or a `device_uuid`, not both");
    return gpu_with_uuid(options.device_uuid);
  }
  const bool imports = options.input != nullptr || options.output != nullptr ||
                       options.input_ready != nullptr || options.output_ready != nullptr;
  if (!imports && work.package == nullptr) return std::string(text_or(options.device, "auto"));
  const std::string_view name = text_or(options.device, "gpu");
  if (!is_local_device_name(name)) {
    fail(ErrorCode::unsupported, "{} only on a device of this process, and '{}' is a server",
         imports ? "memory and semaphores can be imported" : "a package is native code that runs",
         name);
  }
  return std::string(name);
}

}  // namespace outboard::api
