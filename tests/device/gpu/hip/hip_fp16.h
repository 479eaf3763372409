#pragma once

#include "device/gpu/hip/hip_runtime.h"

// NOLINTBEGIN(readability-identifier-naming): the names are given.
struct __half2 {
  _Float16 x, y;
};

inline __half2 __floats2half2_rn(float x, float y) {
  return {static_cast<_Float16>(x), static_cast<_Float16>(y)};
}
inline float2 __half22float2(__half2 pair) {
  return {static_cast<float>(pair.x), static_cast<float>(pair.y)};
}
// NOLINTEND(readability-identifier-naming)
