// A matvec whose weights are one expert's, or those of all of a token's experts side by side.
#pragma once

#include "device/gpu/kernels/experts.cuh"
#include "device/gpu/kernels/matvec_int8.cuh"

namespace outboard::gpu {

/// The experts of a block's job. Each lane of every team stands for one of them.
struct JobSlots {
  RowIndex at;  ///< Of this lane's row in the product's result.
  int expert = kNoExpert;
  float factor = 0;

  static OUTBOARD_DEVICE int row_of(const Matvec::Experts& experts, int job) {
    return job * experts.slots + min(team_lane(), experts.slots - 1);
  }

  OUTBOARD_DEVICE void place(const Matvec::Experts& experts, int job) {
    at = split_row(experts.choice.result, row_of(experts, job));
  }

  /// For use before await_inputs, when the ids may be stale.
  OUTBOARD_DEVICE void guess(const Matvec::Experts& experts) {
    const int id = id_at(experts.choice, at);
    expert = names_expert(experts.choice, id) ? id : kNoExpert;
  }

  /// Returns the id, unbounded so that nothing waits for it yet.
  OUTBOARD_DEVICE int fetch(const Matvec::Experts& experts, int job) {
    factor = experts.factors != nullptr ? experts.factors[row_of(experts, job)] : 1;
    return id_at(experts.choice, at);
  }

  /// Returns whether any lane's guess was wrong.
  OUTBOARD_DEVICE bool settle(const Matvec::Experts& experts, int id, const Context& context) {
    const int guessed = expert;
    expert = bounded(experts.choice, id, context);
    return reduce_lanes<kTeamWidth>(expert != guessed ? 1 : 0, Max{}) != 0;
  }
};

/// Quantises each slot's row of x, times its factor, into whole tiles. A slot without an expert
/// gets zeros. `id` is this lane's.
template <int kTeams>
OUTBOARD_DEVICE void quantise_slots(const Matvec& matvec, const JobSlots& slots, int id,
                                    uint2* activations, GroupScales* scales) {
  constexpr int kBatch = 2;
  const Matvec::Experts& experts = matvec.experts;
  const Tensor& x = experts.x;
  const int slot_tiles = divide_up(matvec.columns, kTileColumns);
  const int tiles = experts.slots * slot_tiles;
  const int64_t slot_stride = x.shape[1] == 1 ? 0 : x.strides[1];
  const std::byte* first_row =
      x.row(0, slots.at.i2, slots.at.i3) + from_first_lane(slots.at.i1) * slot_stride;
  for (int first = team_index(); first < tiles; first += kBatch * kTeams) {
    float4 inputs[kBatch][2] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int tile = first + i * kTeams;
      const int column = tile % slot_tiles * kTileColumns + team_lane() * 8;
      if (tile >= tiles || column >= matvec.columns) continue;
      const auto* from =
          reinterpret_cast<const float*>(first_row + tile / slot_tiles * slot_stride);
      inputs[i][0] = load<float4>(from + column);
      inputs[i][1] = load<float4>(from + column + 4);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int tile = first + i * kTeams;
      if (tile >= tiles) break;
      const float factor = from_lane(slots.factor, tile / slot_tiles);
      const bool live = names_expert(experts.choice, from_lane(id, tile / slot_tiles));
      const auto& [low, high] = inputs[i];
      float values[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
      for (float& value : values) value = live ? value * factor : 0;
      quantise_octet(values, tile * kTeamWidth + team_lane(), tiles * kTeamWidth, activations,
                     scales);
    }
  }
}

}  // namespace outboard::gpu
