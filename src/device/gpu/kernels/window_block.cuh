// A whole window block in one kernel. Four teams have a window, and each keeps its 16 tokens in
// registers from the first load to the last store: only keys and values pass between them.
#pragma once

#include "device/gpu/kernels/window_block_form.cuh"
#include "device/gpu/kernels/window_rows.cuh"

namespace outboard::gpu {

template <size_t kFormIndex, typename Products>
class BlockRun {
  static constexpr BlockForm kForm = kBlockForms[kFormIndex];
  static constexpr int kChannels = kForm.channels;
  static constexpr int kHeads = kForm.heads_per_group();
  static constexpr int kHeadParts = kForm.head_size / 8;
  static constexpr int kSlabsPerStage = kForm.slabs_per_stage;
  static constexpr int kRingDepth = kForm.ring_depth;
  static constexpr int kVectorBytes = kForm.vector_bytes();
  static constexpr int kSlabBytes = kForm.slab_bytes();
  static constexpr int kStageBytes = kForm.stage_bytes();
  static constexpr int kBiasOffset = kForm.bias_offset(0);
  static constexpr int kTableOffset = kForm.table_offset();
  static constexpr int kKeysOffset = kForm.keys_offset();
  static constexpr int kKeysBytes = kWindowTokens * kGroupColumns * 2;
  static_assert(kForm.shared_bytes() <= 64 * 1024);

  using Group = float[kGroupColumns / 8][4];
  using Rows = WindowRows<kChannels>;

 public:
  /// Wider rows wait in the output while the second branch runs.
  static constexpr bool kNarrow = kChannels <= 64;

  static OUTBOARD_DEVICE void fetch_vectors(const std::byte* packed) {
    copy_together<kVectorBytes, kMapThreads>(dynamic_shared_memory(), packed,
                                             static_cast<int>(threadIdx.x));
  }

  OUTBOARD_DEVICE BlockRun(const PackedBlock& packed, const std::byte* weights)
      : packed_(packed),
        block_(packed.block),
        place_(packed),
        ring_(dynamic_shared_memory() + kVectorBytes, weights + kVectorBytes,
              packed.slabs / kSlabsPerStage) {}

  OUTBOARD_DEVICE void run() {
    rows_.read(place_, block_.x, place_.tokens);
    if (block_.context != nullptr) rows_.add(place_, block_.context, place_.unshifted_windows);
    place_.prefetch_ahead(packed_);
    wait_for_copies<kRingDepth - 2>();
    __syncthreads();

    begin_branch(0);
#pragma unroll 1
    for (int group = 0; group < packed_.groups; ++group) attend_group();
    if (!block_.norms_first) normalise(0);
    rows_.add(place_, block_.x, place_.tokens);

    [[maybe_unused]] const Rows middle = rows_;
    if constexpr (!kNarrow) rows_.write(place_, block_.output);
    begin_branch(1);
#pragma unroll 1
    for (int first = 0; first < block_.hidden; first += kGroupColumns) feed_forward();
    if (!block_.norms_first) normalise(1);
    if constexpr (kNarrow) {
      rows_.add(middle);
    } else {
      rows_.add(place_, block_.output, place_.tokens);
    }
    if (block_.adds_input) rows_.add(place_, block_.x, place_.tokens);
    rows_.write(place_, block_.output);
  }

 private:
  static OUTBOARD_DEVICE const float* vector(int branch, BranchVector which) {
    return reinterpret_cast<const float*>(dynamic_shared_memory()) +
           (branch * kBranchVectors + static_cast<int>(which)) * kChannels;
  }

  OUTBOARD_DEVICE void normalise(int branch) {
    rows_.normalise(block_.channels, block_.norms[branch].epsilon,
                    vector(branch, BranchVector::norm_weight),
                    vector(branch, BranchVector::norm_bias));
  }

  // The rows become the branch's input, and then start its sums.
  OUTBOARD_DEVICE void begin_branch(int branch) {
    if (block_.norms_first) normalise(branch);
    narrow(rows_.values, input_);
    rows_.fill(vector(branch, BranchVector::bias));
  }

  // Slabs come in pairs, and `second` says which of its pair the next one is.
  static OUTBOARD_DEVICE bool starts_stage(bool second) { return !second || kSlabsPerStage == 1; }

  OUTBOARD_DEVICE const std::byte* next_slab(bool second) {
    if (!starts_stage(second)) return stage_ + kSlabBytes;
    stage_ = ring_.next();
    return stage_;
  }

  OUTBOARD_DEVICE void refill(bool second) {
    if (starts_stage(second)) ring_.refill();
  }

  OUTBOARD_DEVICE void project_input(Group& sums, bool second) {
    const std::byte* slab = next_slab(second);
    const std::byte* bias = stage_ + kBiasOffset + (starts_stage(second) ? 0 : kGroupColumns * 4);
#pragma unroll
    for (int part = 0; part < kGroupColumns / 8; ++part) {
      const auto pair = load<float2>(bias + part * 32 + team_lane() % 4 * 8);
      sums[part][0] = sums[part][2] = pair.x;
      sums[part][1] = sums[part][3] = pair.y;
    }
    Products::add(sums, input_, slab, [&] { refill(second); });
  }

  OUTBOARD_DEVICE void add_to_rows(const Group& group) {
    uint32_t operand[kGroupColumns / 16][4];
    narrow(group, operand);
    Products::add(rows_.values, operand, next_slab(true), [&] { refill(true); });
  }

  OUTBOARD_DEVICE void feed_forward() {
    Group hidden;
    project_input(hidden, false);
#pragma unroll
    for (int i = 0; i < kGroupColumns / 2; ++i)
      hidden[i / 4][i % 4] = fitted_gelu(hidden[i / 4][i % 4]);
    add_to_rows(hidden);
  }

  // Multiplies a head by `scale`, after dividing it by its length if the scores are cosines.
  OUTBOARD_DEVICE void rescale(Group& group, int head, float scale) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const auto at = [&](int i) -> float& {
        return group[head * kHeadParts + i / 2][2 * row + i % 2];
      };
      float factor = scale;
      if (block_.window.scores == Scores::cosine) {
        float squares = 0;
#pragma unroll
        for (int i = 0; i < 2 * kHeadParts; ++i) squares = fmaf(at(i), at(i), squares);
        factor *= rsqrtf(fmaxf(reduce_lanes<4>(squares, Sum{}), kLeastLength * kLeastLength));
      }
#pragma unroll
      for (int i = 0; i < 2 * kHeadParts; ++i) at(i) *= factor;
    }
  }

  // Of this window's keys (0) or values (1): eight columns of the eight tokens in one of its rows.
  static OUTBOARD_DEVICE std::byte* piece(int which, int window_row, int octet) {
    return dynamic_shared_memory() + kKeysOffset +
           (team_index() / kTeamsPerWindow * 2 + which) * kKeysBytes +
           (window_row * (kGroupColumns / 8) + octet) * kPieceBytes;
  }

  static OUTBOARD_DEVICE void share(const Group& group, int which) {
#pragma unroll
    for (int i = 0; i < kGroupColumns / 4; ++i) {
      const float* pair = &group[i / 2][i % 2 * 2];
      store(piece(which, WindowPlace::first_row() + i % 2, i / 2) + team_lane() * 4,
            f16_pair(pair[0], pair[1]));
    }
  }

  // The ring's barriers also order the keys and values: one comes before their slabs, and one
  // before the queries'.
  OUTBOARD_DEVICE void attend_group() {
    Group group;
    project_input(group, false);
#pragma unroll
    for (int head = 0; head < kHeads; ++head) rescale(group, head, 1);
    share(group, 0);
    project_input(group, true);
    share(group, 1);
    project_input(group, false);
    const auto* tables = reinterpret_cast<const float*>(stage_ + kTableOffset);
#pragma unroll
    for (int head = 0; head < kHeads; ++head)
      rescale(group, head, tables[head * kTableFloats + kScaleEntry]);
    uint32_t queries[kGroupColumns / 16][4];
    narrow(group, queries);
#pragma unroll
    for (int head = 0; head < kHeads; ++head) {
      uint32_t query[kHeadParts / 2][4];
#pragma unroll
      for (int i = 0; i < 2 * kHeadParts; ++i)
        query[i / 4][i % 4] = queries[head * kHeadParts / 2 + i / 4][i % 4];
      attend(query, head, tables + head * kTableFloats, group);
    }
    add_to_rows(group);
  }

  OUTBOARD_DEVICE void attend(const uint32_t (&query)[kHeadParts / 2][4], int head,
                              const float* table, Group& results) const {
    WindowScores scores;
    scores.begin(table, place_, block_.window);
    mma(scores.values, query, [&](int part, int octet, int row) {
      return piece(0, part, head * kHeadParts + octet) + row * 16;
    });
    scores.exponentiate(0);
    scores.exponentiate(1);
    uint32_t weights[kWindowTokens / 16][4];
    narrow(scores.values, weights);
    float sums[kHeadParts][4] = {};
    mma_transposed(sums, weights, [&](int part, int octet, int row) {
      return piece(1, octet, head * kHeadParts + part) + row * 16;
    });
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float total = from_lane(sums[kHeadParts - 1][2 * row + 1], team_lane() | 3);
      if (!packed_.totals_in_values()) total = total_of(weights, row);
      const float inverse = __fdividef(1, total);
#pragma unroll
      for (int i = 0; i < 2 * kHeadParts; ++i) {
        const int at = 2 * row + i % 2;
        results[head * kHeadParts + i / 2][at] = sums[i / 2][at] * inverse;
      }
    }
  }

  static OUTBOARD_DEVICE float total_of(const uint32_t (&weights)[kWindowTokens / 16][4], int row) {
    float total = 0;
#pragma unroll
    for (int i = 0; i < kWindowTokens / 8; ++i) {
      const float2 pair = float_pair(weights[i / 2][i % 2 * 2 + row]);
      total += pair.x + pair.y;
    }
    return reduce_lanes<4>(total, Sum{});
  }

  const PackedBlock& packed_;
  const WindowBlock& block_;
  WindowPlace place_;
  StageRing<kStageBytes, kRingDepth, Products> ring_;
  const std::byte* stage_ = nullptr;
  Rows rows_;
  uint32_t input_[kChannels / 16][4];
};

template <size_t kFormIndex, typename Products>
__global__ void OUTBOARD_BOUNDS(kMapThreads, (BlockRun<kFormIndex, Products>::kNarrow ? 2 : 1))
    window_block(OUTBOARD_ARGUMENTS PackedBlock packed, Context context) {
  using Run = BlockRun<kFormIndex, Products>;
  begin_kernel(context);
  const std::byte* weights = context.work + packed.offset;
  Run::fetch_vectors(weights);  // They arrive with the first stage.
  Run(packed, weights).run();
}

}  // namespace outboard::gpu
