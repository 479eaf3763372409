#pragma once

#include "layer_package/parameters.h"
#include "models/layer_package/executor.h"
#include "models/layer_package/recording_gpu.h"
#include "models/layer_package/sample_package.h"

namespace outboard::layer_package {

/// A launch's argument as the example kernels read it.
inline example::Arguments arguments_of(const NativeLaunch& launch) {
  const auto as = [&](auto block) {
    std::memcpy(&block, launch.argument.data(), sizeof block);
    return example::arguments_in(block);
  };
  return launch.argument.size() == sizeof(example::ParametersOfM) ? as(example::ParametersOfM{})
                                                                  : as(example::ParametersOfK{});
}

/// All that an executor needs. The caller's buffers are as small as the plan allows.
struct ExecutorRig {
  ExecutorRig(const Preset& preset, Extent picture) : folder(preset), size(picture) {
    const std::vector<PlannedBuffer> planned = plan_buffers(read_package(folder.path()), size);
    input.resize(planned[kInputBuffer].bytes / sizeof(uint16_t));
    output.resize(planned[kOutputBuffer].bytes / sizeof(uint16_t));
    buffers = {as_writable_bytes(std::span(input)), as_writable_bytes(std::span(output))};
  }

  std::unique_ptr<Executor> create(uint64_t memory_limit = UINT64_MAX) {
    const Package package = read_package(folder.path());
    return std::make_unique<Executor>(package, read_code_for(package, gpu), size, gpu, *stream,
                                      buffers, memory_limit);
  }

  SamplePackage folder;
  Extent size;
  RecordingGpu gpu;
  std::unique_ptr<Stream> stream = gpu.create_stream(Priority::high);
  std::vector<uint16_t> input;
  std::vector<uint16_t> output;
  CallerBuffers buffers;
};

}  // namespace outboard::layer_package
