// What a .cubin or .hsaco holds, read without a GPU. Drivers take such a file without its length,
// so this is also the proof that all its parts lie inside it.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "device/device_info.h"
#include "formats/stored_tensor.h"

namespace outboard::layer_package {

struct Global {
  uint64_t bytes = 0;
  uint32_t value = 0;  ///< Of its first four bytes or fewer, before any kernel has run.
};

/// The machine code for one kind of GPU.
struct CodeImage {
  std::string target;  ///< "sm_90", "gfx1030"
  std::set<std::string> kernels;
  std::map<std::string, Global> globals;
  /// By kernel. A cubin says it; AMD's figure includes arguments that the compiler adds.
  std::map<std::string, uint32_t> argument_bytes;
};

/// One image, or for HIP those of a bundle, as `hipcc --genco` makes. `vendor` is cuda or hip.
std::vector<CodeImage> parse_code_file(const formats::SharedBytes& bytes, DeviceKind vendor);

/// Whether code for `target` runs on a GPU whose own is `card`.
bool runs_on(std::string_view target, std::string_view card);

}  // namespace outboard::layer_package
