// The two U-Nets that a layer package can be: their buffers, their wiring and their shifts.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace outboard::layer_package {

/// A window is this many tokens wide and high.
inline constexpr int32_t kWindowSide = 8;

struct Extent {
  int32_t width = 0;
  int32_t height = 0;
  bool operator==(const Extent&) const = default;
};

/// "1920x1080". Throws invalid_argument for anything else.
Extent parse_extent(std::string_view text);

struct Shift {
  int32_t x = 0;
  int32_t y = 0;
  bool operator==(const Shift&) const = default;
};

struct BufferRule {
  std::string_view name;
  int32_t divisor;       ///< Of the base grid.
  uint32_t token_bytes;  ///< 0 where the package must say.
};

/// The caller's two buffers come first in every list of buffers.
inline constexpr size_t kInputBuffer = 0;
inline constexpr size_t kOutputBuffer = 1;

/// The buffers are names, and empty where a layer has none.
struct LayerRule {
  std::string_view role;
  int32_t divisor;
  std::string_view input;
  std::string_view skip;
  std::string_view output;
  std::string_view second_output;  ///< An encoder's: merged in M, at full resolution in K.
  std::span<const Shift> shifts;   ///< A cycle over the phases. Empty if the file gives them.
};

/// Where the parameter block holds each thing. A grid or shift is two i32, and the rest addresses.
struct ParameterLayout {
  uint32_t bytes;
  uint32_t weights, shift, grid, input, skip, output, second_output;
};

struct Preset {
  std::string_view name;
  std::string_view magic;
  int phases;
  std::span<const BufferRule> buffers;
  std::span<const LayerRule> layers;
  ParameterLayout parameters;
  /// Goes before and after a role to make its layer's name. Empty if names are free.
  std::string_view name_prefix, name_suffix;

  // The caller's width and height, and how they become the base grid.
  std::string_view size_meaning;
  int32_t least_side, most_side;
  int32_t pixels_per_token, grid_multiple, least_grid;

  /// Throws if the size is out of range.
  Extent base_grid(Extent size) const;
};

const Preset& preset_m();
const Preset& preset_k();

/// `recorded` is the layer's shift in the file.
Shift shift_in_phase(const LayerRule& layer, Shift recorded, int phase);

}  // namespace outboard::layer_package
