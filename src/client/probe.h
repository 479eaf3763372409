// Measures a workspace's link and device, in about a second each.
#pragma once

#include "runtime/workspace.h"

namespace outboard {

struct LinkSpeed {
  double round_trip_seconds = 0;
  double up_bytes_per_second = 0;
  double down_bytes_per_second = 0;
};

struct DeviceSpeed {
  double weight_bytes_per_second = 0;  ///< Through Q4_K products of one row.
  double prompt_flops = 0;             ///< Per second, through Q4_K products of many rows.
  uint64_t weight_bytes = 0;           ///< How many were streamed: 1 GiB, if there was room.
};

LinkSpeed probe_link(Workspace& workspace);
DeviceSpeed probe_device(Workspace& workspace);

}  // namespace outboard
