// The executor's parameter blocks as a kernel sees them. Any package can start from these.
#pragma once

#include <cstdint>

namespace outboard::example {

/// What a layer needs of either block.
struct Arguments {
  const uint16_t* weights;
  int32_t width, height;
  int32_t shift_x, shift_y;
  const uint16_t* input;
  const uint16_t* skip;
  uint16_t* result;  ///< An encoder's is at half resolution.
  uint16_t* kept;    ///< An encoder's, at full resolution.
};

struct ParametersOfM {
  const uint16_t* weights;
  int32_t shift_x, shift_y;
  int32_t width, height;
  const uint16_t* input;
  const uint16_t* skip;
  uint16_t* output;
  uint16_t* merged;
  uint64_t zeros[4];
};

struct ParametersOfK {
  int32_t width, height;
  const uint16_t* input;
  const uint16_t* skip;
  uint16_t* output;
  uint16_t* full;
  uint64_t gap[2];
  int32_t shift_x, shift_y;
  const uint16_t* weights;
  uint64_t zeros[13];
};

static_assert(sizeof(ParametersOfM) == 88 && sizeof(ParametersOfK) == 176);

constexpr Arguments arguments_in(const ParametersOfM& block) {
  const bool merges = block.merged != nullptr;
  return {block.weights,
          block.width,
          block.height,
          block.shift_x,
          block.shift_y,
          block.input,
          block.skip,
          merges ? block.merged : block.output,
          merges ? block.output : nullptr};
}

constexpr Arguments arguments_in(const ParametersOfK& block) {
  return {block.weights, block.width, block.height, block.shift_x, block.shift_y,
          block.input,   block.skip,  block.output, block.full};
}

}  // namespace outboard::example
