#include "models/swin/upscaler.h"

#include <outboard/models.h>

#include <mutex>

#include "api/barrier.h"
#include "api/handles.h"
#include "api/open_device.h"

namespace outboard::api {
namespace {

struct OpenUpscaler {
  static constexpr HandleKind kKind{"an upscaler"};

  OpenUpscaler(const std::string& device, const std::string& name,
               const outboard_upscaler_options& options)
      : workspace(open_device(device)),
        model(*workspace, name, options.exact != 0 ? swin::Precision::f32 : swin::Precision::fast),
        upscaler(model, {.memory_bytes = options.memory_bytes}) {}

  std::mutex mutex;
  std::unique_ptr<Workspace> workspace;
  swin::Model model;
  swin::Upscaler upscaler;
};

}  // namespace

OUTBOARD_API outboard_status outboard_upscaler_open(const char* device, const char* model,
                                                    const outboard_upscaler_options* options,
                                                    outboard_upscaler* upscaler) {
  return guarded([&] {
    outboard_upscaler& result = non_null(upscaler, "upscaler");
    result.id = add_handle(std::make_shared<OpenUpscaler>(
        device_name(device), std::string(text_or(model, swin::kDefaultModel)),
        read_options(options)));
  });
}

OUTBOARD_API outboard_status outboard_upscaler_close(outboard_upscaler upscaler) {
  return guarded([&] { take_handle<OpenUpscaler>(upscaler.id); });
}

OUTBOARD_API outboard_status outboard_upscaler_get_scale(outboard_upscaler upscaler,
                                                         int32_t* scale) {
  return guarded(
      [&] { non_null(scale, "scale") = find_handle<OpenUpscaler>(upscaler.id)->model.scale(); });
}

OUTBOARD_API outboard_status outboard_upscale(outboard_upscaler upscaler,
                                              const outboard_picture_layout* layout,
                                              const void* input, void* output,
                                              size_t output_bytes) {
  return guarded([&] {
    const auto open = find_handle<OpenUpscaler>(upscaler.id);
    const auto [width, height, channels, bits] = non_null(layout, "layout");
    require(channels == 3 || channels == 4, "a picture has 3 or 4 channels, not {}", channels);
    const swin::Size size{width, height};
    const swin::PixelLayout pixels{
        {channels == 3 ? swin::Channels::rgb : swin::Channels::rgba, bits}};
    const uint64_t input_bytes = pixels.span_bytes(size);
    const uint64_t needed = input_bytes * open->model.scale() * open->model.scale();
    require(output_bytes == needed, "the output has {} bytes, not {}", needed, output_bytes);
    const std::lock_guard lock(open->mutex);
    open->upscaler.upscale(
        {size, span_of(static_cast<const std::byte*>(input), input_bytes, "input"), pixels,
         span_of(static_cast<std::byte*>(output), output_bytes, "output"), pixels});
  });
}

}  // namespace outboard::api
