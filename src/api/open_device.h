#pragma once

#include <memory>
#include <string>

#include "runtime/workspace.h"

namespace outboard::api {

/// The one device that a C caller means. Null is OUTBOARD_DEVICE, or else `auto`.
std::string device_name(const char* given);
/// Like `open_workspace`, and refuses a local device in the child of a fork.
std::unique_ptr<Workspace> open_device(const std::string& name,
                                       const WorkspaceOptions& options = {});

}  // namespace outboard::api
