// A matvec whose weights are one expert's, or those of all of a token's experts side by side.
#pragma once

#include "device/gpu/kernels/experts.cuh"
#include "device/gpu/kernels/matvec_int8.cuh"

namespace outboard::gpu {

/// Divides the numbers of a block's tiles, in two instructions.
struct SmallDivisor {
  static constexpr int kShift = 20;
  int divisor;
  int inverse;

  static SmallDivisor of(int divisor) { return {divisor, (1 << kShift) / divisor + 1}; }
  OUTBOARD_DEVICE int divide(int value) const { return value * inverse >> kShift; }
};

/// The experts of a block's job. Each lane of every team stands for one of them.
struct JobSlots {
  int expert = kNoExpert;
  float factor = 0;
  const int* id = nullptr;  ///< Null in a batched product.
  const float* given_factor = nullptr;
  const std::byte* inputs = nullptr;  ///< The first slot's row of x.

  OUTBOARD_DEVICE void place(const Matvec::Experts& experts, int job) {
    const RowIndex first = split_row(experts.choice.result, job * experts.slots);
    const int slot = min(team_lane(), experts.slots - 1);
    inputs = repeated_row(experts.x, first);
    if (experts.factors != nullptr) given_factor = experts.factors + job * experts.slots + slot;
    if (experts.choice.ids) {
      id = id_address(experts.choice.ids, first.i1 + slot, first.i2);
    } else {
      expert = matrix_of_row(experts.choice, first);
    }
  }

  /// For use before await_inputs. The id may be stale, so it must stay out of the first-level
  /// cache.
  OUTBOARD_DEVICE void guess(const Matvec::Experts& experts) {
    const int found = load_from_peer(id);
    expert = names_expert(experts.choice, found) ? found : kNoExpert;
  }

  /// Returns the id, unbounded so that nothing waits for it yet.
  OUTBOARD_DEVICE int fetch() {
    factor = given_factor != nullptr ? *given_factor : 1;
    return id != nullptr ? load_from_peer(id) : expert;
  }

  /// Returns whether there was no guess, or a wrong one in any lane.
  OUTBOARD_DEVICE bool settle(const Matvec::Experts& experts, int fetched, const Context& context) {
    const int guessed = expert;
    expert = bounded(experts.choice, fetched, context);
    return experts.slots == 1 || reduce_lanes<kTeamWidth>(expert != guessed ? 1 : 0, Max{}) != 0;
  }
};

/// Quantises each slot's row of x, times its factor, into whole tiles. A slot without an expert
/// gets zeros. `id` is this lane's.
template <int kTeams>
OUTBOARD_DEVICE void quantise_slots(const Matvec& matvec, const JobSlots& slots, int id,
                                    SmallDivisor slot_tiles, uint2* activations,
                                    GroupScales* scales) {
  constexpr int kBatch = 2;
  const Matvec::Experts& experts = matvec.experts;
  const Tensor& x = experts.x;
  const int tiles = experts.slots * slot_tiles.divisor;
  const int64_t slot_stride = x.shape[1] == 1 ? 0 : x.strides[1];
  // The last teams come first, since they have no rings to fill.
  for (int first = (kTeams - 1 - team_index()) * kBatch; first < tiles; first += kBatch * kTeams) {
    float4 inputs[kBatch][2] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int tile = first + i;
      const int slot = slot_tiles.divide(tile);
      const int column = (tile - slot * slot_tiles.divisor) * kTileColumns + team_lane() * 8;
      if (tile >= tiles || column >= matvec.columns) continue;
      const auto* from = reinterpret_cast<const float*>(slots.inputs + slot * slot_stride);
      inputs[i][0] = load<float4>(from + column);
      inputs[i][1] = load<float4>(from + column + 4);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int tile = first + i;
      if (tile >= tiles) break;
      const float factor = from_lane(slots.factor, slot_tiles.divide(tile));
      const bool live = names_expert(experts.choice, from_lane(id, slot_tiles.divide(tile)));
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
