// How the kernel of a window block wants its weights: padded, in slabs, in the order of their use.
//
// Heads are padded to 16 or 32 and taken in groups of 32 columns. Each group has four slabs (keys,
// values, queries, and its share of the projection), and each 32 hidden values have two.
#pragma once

#include "device/gpu/kernels/slabs.cuh"
#include "device/gpu/kernels/window_attention.h"

namespace outboard::gpu {

inline constexpr int kGroupColumns = 32;
inline constexpr int kWindowTokens = WindowBlock::kSize * WindowBlock::kSize;
inline constexpr int kTeamsPerWindow = kWindowTokens / 16;
inline constexpr int kWindowsPerBlock = kMapThreads / kTeamWidth / kTeamsPerWindow;
inline constexpr int kOffsetSpan = 2 * WindowBlock::kSize - 1;
/// A head's table holds its bias for each offset, then its scale, both for powers of two.
inline constexpr int kScaleEntry = kOffsetSpan * kOffsetSpan;
inline constexpr int kTableFloats = 256;
inline constexpr float kLog2E = 1.44269504089F;

/// For each branch, in this order, padded to the form's channels.
enum class BranchVector : uint8_t { bias, norm_weight, norm_bias };
inline constexpr int kBranchVectors = 3;

/// The packed weights are both branches' vectors, then the stages. A stage is its slabs, a bias for
/// each, and the tables of its group's heads.
struct BlockForm {
  int channels;
  int head_size;
  int slabs_per_stage;  ///< 1 or 2.
  int ring_depth;

  constexpr int heads_per_group() const { return kGroupColumns / head_size; }
  constexpr int vector_bytes() const { return 2 * kBranchVectors * channels * 4; }
  constexpr int slab_bytes() const { return kGroupColumns * channels * 2; }
  constexpr int bias_offset(int slab) const {
    return slabs_per_stage * slab_bytes() + slab * kGroupColumns * 4;
  }
  constexpr int table_offset() const { return bias_offset(slabs_per_stage); }
  constexpr int stage_bytes() const {
    return table_offset() + heads_per_group() * kTableFloats * 4;
  }
  /// Shared memory has the vectors, the ring, and a group's keys and values for each window.
  constexpr int keys_offset() const { return vector_bytes() + ring_depth * stage_bytes(); }
  constexpr int shared_bytes() const {
    return keys_offset() + kWindowsPerBlock * 2 * kWindowTokens * kGroupColumns * 2;
  }
};

/// The first that fits is used. Each takes at most 64 KiB of shared memory.
inline constexpr std::array kBlockForms = {BlockForm{64, 16, 2, 3}, BlockForm{192, 32, 1, 3},
                                           BlockForm{256, 32, 1, 2}};

struct PackedBlock {
  WindowBlock block;
  BlockForm form;
  uint64_t offset;  ///< In Context::work.
  int groups;
  int slabs;
  int64_t tokens_ahead;  ///< Of a window, to one that starts soon after it ends.

  /// If heads are padded, their last value is always 1, so its weighted sum is the softmax's total.
  constexpr bool totals_in_values() const { return block.head_size < form.head_size; }
};

using BlockKernel = void (*)(PackedBlock, Context);
/// For an index into kBlockForms.
BlockKernel hopper_block_kernel(size_t form);

}  // namespace outboard::gpu
