#pragma once

#include "check/scene.h"
#include "graph/builder.h"
#include "runtime/local_workspace.h"
#include "support/expect.h"
#include "support/strict_device.h"

namespace outboard::check {

using Bytes = std::vector<std::byte>;

inline Bytes read_bytes(Workspace& workspace, Region region) {
  Bytes bytes(region.bytes);
  workspace.read(region, bytes);
  workspace.finish();
  return bytes;
}

/// A workspace on the strict device.
struct StrictWorkspace {
  static constexpr uint64_t kLimit = 1 << 20;

  DeviceLedger ledger;
  std::shared_ptr<Engine> engine = std::make_shared<Engine>(EngineOptions{
      .memory_limit = kLimit,
      .open_device = [this](const std::string&) { return open_strict_device(ledger); }});
  LocalWorkspace workspace{engine};
};

}  // namespace outboard::check
