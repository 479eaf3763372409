// Several small products in one launch: either stage of some low-rank pairs.
#pragma once

#include <array>

#include "device/gpu/kernels/launch.h"
#include "graph/parameters.h"
#include "tensor/tensor.h"

namespace outboard::gpu {

struct SmallProducts {
  /// output = function(weights * input). All are dense and aligned to 16 bytes.
  struct Product {
    Tensor weights;  ///< f32, or f16 packed or not. Its columns are a multiple of 8.
    const float* input = nullptr;
    float* output = nullptr;
    bool has_function = false;
    Function function{};
  };
  static constexpr int kMaxCount = 4;

  std::array<Product, kMaxCount> products;
  int count = 0;
  int tokens = 0;
  /// For a lone token: no later kernel starts before the inputs of this one are ready.
  bool holds_back_next = false;
};

void add_small_products(Launches& launches, const SmallProducts& small);

}  // namespace outboard::gpu
