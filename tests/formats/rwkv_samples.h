// One small RWKV-7 model in the names and layout of each family of files.
#pragma once

#include <cstdint>

#include "formats/writers.h"

namespace outboard::rwkv {

enum class Family : uint8_t { blinkdl, fla, older_fla, gguf };

/// The value of an element of the tensor that BlinkDL calls `name`, in BlinkDL's layout. Small
/// integers, which every type holds exactly.
std::vector<float> sample_values(std::string_view name, int64_t count);

/// Two layers of two heads, and a vocabulary of 5.
formats::Tensors sample_model(Family family, int64_t width = 64);
formats::Metadata sample_gguf_keys(int64_t width = 64);
/// With one attention block.
formats::Tensors sample_rwkv_x();

}  // namespace outboard::rwkv
