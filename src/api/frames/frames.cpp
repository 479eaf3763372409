// The functions of outboard/frame.h.
#include <mutex>

#include "api/barrier.h"
#include "api/frames/arguments.h"
#include "api/handles.h"
#include "api/open_device.h"
#include "device/cpu/cpu_device.h"
#include "device/local_devices.h"
#include "runtime/local_workspace.h"

namespace outboard::api {
namespace {

struct FrameHandle {
  static constexpr HandleKind kKind{"a frame"};

  FrameHandle(const std::string& device, std::unique_ptr<FramePipeline> pipeline,
              const FrameImports& imports)
      : frame(open_device(device, Frame::kWorkspace), std::move(pipeline), imports) {}

  std::mutex mutex;
  Frame frame;
};

template <typename Action>
outboard_status on_frame(outboard_frame handle, const Action& action) {
  return guarded([&] {
    const std::shared_ptr<FrameHandle> held = find_handle<FrameHandle>(handle.id);
    const std::lock_guard lock(held->mutex);
    action(held->frame);
  });
}

void write_frame_shape(outboard_frame_shape* given, const FrameShape& shape) {
  write_struct(given,
               {.input_width = shape.input.width,
                .input_height = shape.input.height,
                .input_bytes = shape.input.bytes,
                .output_width = shape.output.width,
                .output_height = shape.output.height,
                .output_bytes = shape.output.bytes,
                .phases = shape.phases},
               "shape");
}

FrameShape shape_without_gpu(const outboard_frame_work& work) {
  if (work.package != nullptr) return pipeline_for(work)->shape();
  // An upscaler's scale shows only when its tensors are read.
  LocalWorkspace workspace(std::make_shared<Engine>(cpu::open_device({.threads = 1})));
  const std::unique_ptr<FramePipeline> pipeline = pipeline_for(work);
  pipeline->load(workspace);
  return pipeline->shape();
}

uint64_t create_frame(const outboard_frame_work& work, const outboard_frame_options& options) {
  const FrameImports imports = imports_of(options);
  const std::string device = frame_device_name(work, options);
  if (is_local_device_name(device) && is_forked_child()) {
    fail(ErrorCode::unsupported,
         "{} cannot be opened after a fork of a process that has used Outboard: spawn a new one",
         device);
  }
  return add_handle(std::make_shared<FrameHandle>(device, pipeline_for(work), imports));
}

}  // namespace
}  // namespace outboard::api

using outboard::Frame;
namespace api = outboard::api;

outboard_status outboard_frame_describe(const outboard_frame_work* work,
                                        outboard_frame_shape* shape) {
  return api::guarded([&] {
    api::size_of_struct(shape, "shape");
    api::write_frame_shape(shape, api::shape_without_gpu(api::read_struct(work, "work")));
  });
}

outboard_status outboard_frame_create(const outboard_frame_work* work,
                                      const outboard_frame_options* options,
                                      outboard_frame* frame) {
  return api::guarded([&] {
    outboard_frame& result = api::non_null(frame, "frame");
    result.id = api::create_frame(
        api::read_struct(work, "work"),
        options != nullptr ? api::read_struct(options, "options") : outboard_frame_options{});
  });
}

outboard_status outboard_frame_free(outboard_frame frame) {
  return api::guarded([&] { api::take_handle<api::FrameHandle>(frame.id); });
}

outboard_status outboard_frame_get_shape(outboard_frame frame, outboard_frame_shape* shape) {
  return api::on_frame(frame, [&](Frame& held) { api::write_frame_shape(shape, held.shape()); });
}

outboard_status outboard_frame_write(outboard_frame frame, const void* input, size_t bytes) {
  return api::on_frame(frame, [&](Frame& held) {
    held.write_input(api::span_of(static_cast<const std::byte*>(input), bytes, "input"));
  });
}

outboard_status outboard_frame_read(outboard_frame frame, void* output, size_t bytes) {
  return api::on_frame(frame, [&](Frame& held) {
    held.read_output(api::span_of(static_cast<std::byte*>(output), bytes, "output"));
  });
}

outboard_status outboard_frame_launch(outboard_frame frame, uint64_t input_ready_value,
                                      uint64_t output_ready_value) {
  return api::on_frame(frame,
                       [&](Frame& held) { held.launch({input_ready_value, output_ready_value}); });
}

outboard_status outboard_frame_done(outboard_frame frame, int32_t* done) {
  return outboard_frame_wait_for(frame, 0, done);
}

outboard_status outboard_frame_wait(outboard_frame frame) {
  return api::on_frame(frame, [](Frame& held) { held.wait(); });
}

outboard_status outboard_frame_wait_for(outboard_frame frame, uint64_t nanoseconds, int32_t* done) {
  return api::on_frame(frame, [&](Frame& held) {
    int32_t& result = api::non_null(done, "done");
    const std::chrono::nanoseconds timeout(std::min<uint64_t>(nanoseconds, INT64_MAX));
    result = held.wait_for(timeout) ? 1 : 0;
  });
}

outboard_status outboard_frame_last_milliseconds(outboard_frame frame, double* milliseconds) {
  return api::on_frame(frame, [&](Frame& held) {
    double& result = api::non_null(milliseconds, "milliseconds");
    result = held.last_milliseconds();
  });
}

outboard_status outboard_frame_get_phase(outboard_frame frame, uint32_t* phase) {
  return api::on_frame(frame, [&](Frame& held) { api::non_null(phase, "phase") = held.phase(); });
}

outboard_status outboard_frame_set_phase(outboard_frame frame, uint32_t phase) {
  return api::on_frame(frame, [&](Frame& held) { held.set_phase(phase); });
}
