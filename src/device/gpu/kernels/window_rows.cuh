// What a team of the window block's kernel holds in registers: two of a window's eight rows. Lane
// 4g + t has a quarter of token g in each.
#pragma once

#include "device/gpu/kernels/reduce.cuh"
#include "device/gpu/kernels/window_block_form.cuh"

namespace outboard::gpu {

/// Sums become the first operand of the next product.
template <int kSteps>
OUTBOARD_DEVICE void narrow(const float (&sums)[2 * kSteps][4], uint32_t (&operand)[kSteps][4]) {
#pragma unroll
  for (int i = 0; i < 4 * kSteps; ++i)
    operand[i / 4][i % 4] = f16_pair(sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]);
}

/// Where a lane's two tokens lie in the map. The shift is nothing more than this.
struct WindowPlace {
  static constexpr int kSize = WindowBlock::kSize;

  int tokens[2];
  int unshifted_windows[2];
  int channels;  ///< None for a window past the last, which therefore touches no memory.
  bool wraps_right;
  bool wraps_down;

  static OUTBOARD_DEVICE int first_row() { return team_index() % kTeamsPerWindow * 2; }

  OUTBOARD_DEVICE explicit WindowPlace(const PackedBlock& packed) {
    const WindowBlock& block = packed.block;
    const unsigned window = blockIdx.x * kWindowsPerBlock + team_index() / kTeamsPerWindow;
    const unsigned across = block.width / kSize;
    const unsigned down = block.height / kSize;
    const int left = static_cast<int>(window % across) * kSize + block.window.shift;
    const int top = static_cast<int>(window / across % down) * kSize + block.window.shift;
    const int map = static_cast<int>(window / across / down);
    channels = map < block.maps ? block.channels : 0;
    wraps_right = left + kSize > block.width;
    wraps_down = top + kSize > block.height;
    const auto wrapped = [](int at, int extent) { return at < extent ? at : at - extent; };
    const int x = wrapped(left + team_lane() / 4, block.width);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const int y =
          min(map, block.maps - 1) * block.height + wrapped(top + first_row() + row, block.height);
      tokens[row] = y * block.width + x;
      unshifted_windows[row] = y / kSize * static_cast<int>(across) + x / kSize;
    }
  }

  /// Nothing hides the wait for a block's first loads, so earlier blocks bring them near.
  OUTBOARD_DEVICE void prefetch_ahead(const PackedBlock& packed) const {
    const WindowBlock& block = packed.block;
    const int64_t token = (team_lane() == 0 ? tokens[0] : tokens[1]) + packed.tokens_ahead;
    if (team_lane() < 2 && token + kSize <= block.width * block.height * block.maps)
      prefetch_to_l2(block.x + token * block.channels, kSize * block.channels * 4);
  }
};

/// The channels, in runs of four. Those that only pad are always zero.
template <int kChannels>
struct WindowRows {
  float values[kChannels / 8][4];

  /// Visits each run: its first channel, its row, and its four values.
  template <typename Visitor>
  OUTBOARD_DEVICE void for_each_run(const Visitor& visit) {
#pragma unroll
    for (int i = 0; i < kChannels / 8; ++i) {
      const int step = i / 2;
      const int row = i % 2;
      float4 run = run_of(values, step, row);
      visit(step * 16 + team_lane() % 4 * 4, row, run);
      values[2 * step][2 * row] = run.x;
      values[2 * step][2 * row + 1] = run.y;
      values[2 * step + 1][2 * row] = run.z;
      values[2 * step + 1][2 * row + 1] = run.w;
    }
  }

  static OUTBOARD_DEVICE float4 fetch(const WindowPlace& place, const float* map, int token,
                                      int channel) {
    if (channel >= place.channels) return {0, 0, 0, 0};
    return load<float4>(map + int64_t{token} * place.channels + channel);
  }

  OUTBOARD_DEVICE void read(const WindowPlace& place, const float* map, const int (&tokens)[2]) {
    for_each_run(
        [&](int channel, int row, float4& run) { run = fetch(place, map, tokens[row], channel); });
  }

  OUTBOARD_DEVICE void add(const WindowPlace& place, const float* map, const int (&tokens)[2]) {
    for_each_run([&](int channel, int row, float4& run) {
      run = sum_of(run, fetch(place, map, tokens[row], channel));
    });
  }

  OUTBOARD_DEVICE void add(const WindowRows& other) {
#pragma unroll
    for (int i = 0; i < kChannels / 2; ++i) values[i / 4][i % 4] += other.values[i / 4][i % 4];
  }

  OUTBOARD_DEVICE void write(const WindowPlace& place, float* map) {
    for_each_run([&](int channel, int row, float4& run) {
      if (channel < place.channels)
        store(map + int64_t{place.tokens[row]} * place.channels + channel, run);
    });
  }

  OUTBOARD_DEVICE void fill(const float* vector) {
    for_each_run([&](int channel, int, float4& run) { run = load<float4>(vector + channel); });
  }

  OUTBOARD_DEVICE void normalise(int channels, float epsilon, const float* weight,
                                 const float* bias) {
    const float share = 1 / static_cast<float>(channels);
    float means[2] = {};
    for_each_run([&](int, int row, float4& run) { means[row] += run.x + run.y + run.z + run.w; });
#pragma unroll
    for (float& mean : means) mean = reduce_lanes<4>(mean, Sum{}) * share;
    float factors[2] = {};
    for_each_run([&](int channel, int row, float4& run) {
      const float mean = channel < channels ? means[row] : 0;
      run = {run.x - mean, run.y - mean, run.z - mean, run.w - mean};
      factors[row] = fmaf(run.x, run.x, fmaf(run.y, run.y, factors[row]));
      factors[row] = fmaf(run.z, run.z, fmaf(run.w, run.w, factors[row]));
    });
#pragma unroll
    for (float& factor : factors) factor = rsqrtf(reduce_lanes<4>(factor, Sum{}) * share + epsilon);
    for_each_run([&](int channel, int row, float4& run) {
      const auto w = load<float4>(weight + channel);
      const auto b = load<float4>(bias + channel);
      const float factor = factors[row];
      run = {fmaf(run.x * factor, w.x, b.x), fmaf(run.y * factor, w.y, b.y),
             fmaf(run.z * factor, w.z, b.z), fmaf(run.w * factor, w.w, b.w)};
    });
  }
};

/// One head's logits, as powers of two. A part is a row of the window's keys.
struct WindowScores {
  static constexpr int kSize = WindowBlock::kSize;

  float values[kSize][4];

  /// With the bias and the penalty, to which the product then adds.
  OUTBOARD_DEVICE void begin(const float* table, const WindowPlace& place,
                             const WindowAttentionParameters& window) {
    const int query_x = team_lane() / 4;
    const int query_y = WindowPlace::first_row();
    const int key_x = team_lane() % 4 * 2;
    const float* own = table + (query_y + kSize - 1) * kOffsetSpan + query_x - key_x + kSize - 1;
#pragma unroll
    for (int i = 0; i < 4 * kSize; ++i)
      values[i / 4][i % 4] = own[(i % 4 / 2 - i / 4) * kOffsetSpan - i % 2];
    if (!place.wraps_right && !place.wraps_down) return;
    const int seam_x = place.wraps_right ? kSize - window.shift : kSize;
    const int seam_y = place.wraps_down ? kSize - window.shift : kSize;
#pragma unroll
    for (int i = 0; i < 4 * kSize; ++i) {
      const bool apart = (query_x < seam_x) != (key_x + i % 2 < seam_x) ||
                         (query_y + i % 4 / 2 < seam_y) != (i / 4 < seam_y);
      if (apart) values[i / 4][i % 4] -= window.penalty * kLog2E;
    }
  }

  /// Turns a row into weights of at most 1.
  OUTBOARD_DEVICE void exponentiate(int row) {
    float peaks[2] = {values[0][2 * row], values[0][2 * row + 1]};
#pragma unroll
    for (int i = 2; i < 2 * kSize; ++i)
      peaks[i % 2] = fmaxf(peaks[i % 2], values[i / 2][2 * row + i % 2]);
    const float peak = reduce_lanes<4>(fmaxf(peaks[0], peaks[1]), Max{});
#pragma unroll
    for (int i = 0; i < 2 * kSize; ++i) {
      float& value = values[i / 2][2 * row + i % 2];
      value = fast_exp2(value - peak);
    }
  }
};

}  // namespace outboard::gpu
