// The structs of outboard/frame.h, checked and in C++'s terms.
#pragma once

#include <outboard/frame.h>

#include "models/frames/frame.h"

namespace outboard::api {

std::unique_ptr<FramePipeline> pipeline_for(const outboard_frame_work& work);
FrameImports imports_of(const outboard_frame_options& options);
/// Refuses a server, before it is contacted, if the frame needs a device of this process.
std::string frame_device_name(const outboard_frame_work& work,
                              const outboard_frame_options& options);

}  // namespace outboard::api
