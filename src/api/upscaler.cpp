#include "models/swin/upscaler.h"

#include <outboard/models.h>

#include <mutex>

#include "api/barrier.h"
#include "api/handles.h"
#include "api/open_device.h"
#include "api/pixels.h"

namespace outboard::api {
namespace {

struct OpenUpscaler {
  static constexpr HandleKind kKind{"an upscaler"};

  OpenUpscaler(const std::string& device, const std::string& name,
               const outboard_upscaler_options& options)
      : workspace(open_device(device)),
        model(*workspace, name, precision_of(options.flags, "options")),
        upscaler(model, {.memory_bytes = options.memory_limit}) {}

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
                                              const void* input, size_t input_bytes, void* output,
                                              size_t output_bytes) {
  return guarded([&] {
    const auto open = find_handle<OpenUpscaler>(upscaler.id);
    const outboard_picture_layout given = read_struct(layout, "layout");
    const std::lock_guard lock(open->mutex);
    open->upscaler.upscale({{given.width, given.height},
                            span_of(static_cast<const std::byte*>(input), input_bytes, "input"),
                            pixel_layout_of(given.input_format, given.input_pitch),
                            span_of(static_cast<std::byte*>(output), output_bytes, "output"),
                            pixel_layout_of(given.output_format, given.output_pitch)});
  });
}

}  // namespace outboard::api
