// AMD's matrix instructions in software. Each layout says in which lane and register an element
// lives, as AMD's Matrix Instruction Calculator gives it (--detail-instruction).
#pragma once

#include <gtest/gtest.h>

#include <bit>

#include "device/gpu/emulated_block.h"

namespace outboard::test {

struct Place {
  int lane;
  int element;  ///< Counts f16 in an operand, and f32 in a result.
};

// `operand` places both A[index][k] and B[k][index], and `result` both C[i][j] and D[i][j].

/// V_MFMA_F32_16X16X4F16 of CDNA 1 and 2, which is V_MFMA_F32_16X16X4_4B_F16 of CDNA 3.
struct Mfma {
  static constexpr int kLanes = 64;
  static constexpr int kBlocks = 4;
  static constexpr int kDepth = 4;
  static constexpr int kCopies = 1;
  static Place operand(int block, int index, int k) { return {16 * block + index, k}; }
  static Place result(int block, int i, int j) { return {16 * (i / 4) + j, 4 * block + i % 4}; }
};

/// V_WMMA_F32_16X16X16_F16 of RDNA 3, wave 32. Lanes 16 to 31 must repeat the operands.
struct WmmaGfx11 {
  static constexpr int kLanes = 32;
  static constexpr int kBlocks = 1;
  static constexpr int kDepth = 16;
  static constexpr int kCopies = 2;
  static Place operand(int /*block*/, int index, int k) { return {index, k}; }
  static Place result(int /*block*/, int i, int j) { return {16 * i % 32 + j, i / 2}; }
};

/// V_WMMA_F32_16X16X16_F16 of RDNA 4, wave 32.
struct WmmaGfx12 {
  static constexpr int kLanes = 32;
  static constexpr int kBlocks = 1;
  static constexpr int kDepth = 16;
  static constexpr int kCopies = 1;
  static Place operand(int /*block*/, int index, int k) {
    return {16 * (k / 4 % 2) + index, 4 * (k / 8) + k % 4};
  }
  static Place result(int /*block*/, int i, int j) { return {16 * (i / 8) + j, i % 8}; }
};

inline thread_local int matrix_instructions = 0;

/// This lane's part of D = A * B + C. The whole wave must take part.
template <typename Layout, typename Halves, typename Floats>
Floats run_matrix_instruction(Halves a, Halves b, Floats c) {
  static_assert(sizeof(Halves) / 2 * Layout::kLanes ==
                16 * Layout::kDepth * Layout::kBlocks * Layout::kCopies);
  static_assert(sizeof(Floats) / 4 * Layout::kLanes == 16 * 16 * Layout::kBlocks);
  EXPECT_EQ(kWaveWidth, Layout::kLanes);
  ++matrix_instructions;
  struct Operands {
    Halves a;
    Halves b;
  };
  const Operands own{a, b};
  const std::vector<Operands> lanes = emulated.wave->exchange(emulated.lane(), own);
  if (Layout::kCopies == 2) {
    const auto bytes = [](const Operands& operands) {
      return std::bit_cast<std::array<unsigned char, sizeof(Operands)>>(operands);
    };
    EXPECT_EQ(bytes(own), bytes(lanes[emulated.lane() % 16]));
  }
  for (int cell = 0; cell < Layout::kBlocks * 256; ++cell) {
    const int block = cell / 256;
    const int i = cell / 16 % 16;
    const int j = cell % 16;
    const Place to = Layout::result(block, i, j);
    if (to.lane != emulated.lane()) continue;
    for (int k = 0; k < Layout::kDepth; ++k) {
      const Place of_a = Layout::operand(block, i, k);
      const Place of_b = Layout::operand(block, j, k);
      c[to.element] += static_cast<float>(lanes[of_a.lane].a[of_a.element]) *
                       static_cast<float>(lanes[of_b.lane].b[of_b.element]);
    }
  }
  return c;
}

}  // namespace outboard::test
