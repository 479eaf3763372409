// Opening a device by the name that a user gave it.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/workspace.h"
#include "wire/address.h"

namespace outboard {

/// `device` is `auto`, `cpu`, `gpu`, `gpu:N` or a server's `HOST[:PORT]`, with an IPv6 address in
/// brackets. Logs which device is in use. Workspaces on one local device share its memory pool.
std::unique_ptr<Workspace> open_workspace(std::string_view device,
                                          const WorkspaceOptions& options = {});

/// "gpu:0, box:9000" gives both names. An empty list means `auto`; an empty name in one throws.
std::vector<std::string> split_device_list(std::string_view list);

/// The one server in OUTBOARD_DEVICE, or else this machine's.
wire::Address default_server();

/// `exact`, `f16` or `top:K`. Throws invalid_argument for anything else.
LogitPrecision parse_logit_precision(std::string_view text);

}  // namespace outboard
