#include "device/device_info.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "graph/validate.h"

namespace outboard {

std::string DeviceInfo::refusal(const Signature& signature) const {
  try {
    validate(signature);
    require(std::ranges::find(ops, signature.op) != ops.end(), "the device lacks {}",
            op_info(signature.op).name);
    const auto require_type = [&](const Layout* layout) {
      if (layout == nullptr) return;
      require(std::ranges::find(types, layout->type) != types.end(), "the device lacks {}",
              type_info(layout->type).name);
    };
    std::ranges::for_each(signature.inputs, require_type);
    require_type(signature.output);
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

std::string DeviceInfo::summary() const {
  return fmt::format("{} ({}, {})", name, description, format_bytes(memory_bytes));
}

}  // namespace outboard
