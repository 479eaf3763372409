#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "graph/op_table.h"

namespace outboard {

/// The numbers cross the wire.
enum class DeviceKind : uint8_t { cpu = 0, cuda = 1, hip = 2 };

struct DeviceInfo {
  DeviceKind kind = DeviceKind::cpu;
  std::string name;         ///< What selects it on its own machine: "cpu", "gpu:0".
  std::string description;  ///< "NVIDIA H100 80GB HBM3"
  uint64_t memory_bytes = 0;
  std::vector<Op> ops;
  std::vector<Type> types;
  // These two are known only of a GPU of this process.
  int ordinal = 0;                 ///< Its number in CUDA or HIP.
  std::array<uint8_t, 16> uuid{};  ///< For NVIDIA's, the same as Vulkan's deviceUUID.

  /// Empty if a node like this can run here; otherwise the reason why not.
  std::string refusal(const Signature& signature) const;
  /// "gpu:0 (NVIDIA H100 80GB HBM3, 79.2 GiB)"
  std::string summary() const;
};

/// A device that runs every operation and type of this build.
inline DeviceInfo complete_device_info(DeviceKind kind, std::string name, std::string description,
                                       uint64_t memory_bytes) {
  DeviceInfo info{kind, std::move(name), std::move(description), memory_bytes};
  for (const OpInfo& op : all_ops()) info.ops.push_back(op.op);
  for (const TypeInfo& type : all_types()) info.types.push_back(type.type);
  return info;
}

}  // namespace outboard
