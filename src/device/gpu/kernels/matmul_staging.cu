// A block for each token, and a thread for each row of an 8 x 8 matrix: see matmul_tiling.h.
#include "device/gpu/kernels/elements.cuh"
#include "device/gpu/kernels/matmul_tiling.h"
#include "device/gpu/kernels/reduce.cuh"
#include "device/gpu/kernels/tensor_core.cuh"
#include "graph/scalar_math.h"

namespace outboard::gpu {
namespace {

constexpr int kMaxThreads = 512;
constexpr int kPiecesPerStep = kStepColumns / 8;

struct StagingArguments {
  MatmulInput input;
  StagedActivations staged;
};

// kAligned is for dense f32 rows of an even length, at multiples of 8 bytes.
template <bool kAligned>
OUTBOARD_DEVICE Octet read_piece(const Tensor& tensor, const std::byte* row, int piece) {
  Octet octet{};
#pragma unroll
  for (int t = 0; t < 4; ++t) {
    const int column = piece / kPiecesPerStep * kStepColumns + 32 * t + piece % kPiecesPerStep * 2;
    if (column >= tensor.columns()) continue;
    if constexpr (kAligned) {
      const auto pair = load<float2>(row + column * sizeof(float));
      octet.values[2 * t] = pair.x;
      octet.values[2 * t + 1] = pair.y;
    } else {
      octet.values[2 * t] = read(tensor, row, column);
      if (column + 1 < tensor.columns()) octet.values[2 * t + 1] = read(tensor, row, column + 1);
    }
  }
  return octet;
}

__device__ __noinline__ float evaluate_rare(Function function, float x) {
  return evaluate(function, x);
}

OUTBOARD_DEVICE void combine(const MatmulInput& input, int piece, Octet& x, const Octet& factor,
                             float& squares) {
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    float& value = x.values[i];
    squares = fmaf(value, value, squares);
    if (input.kind == MatmulInput::Kind::gated) {
      if (input.function == Function::silu) {
        value = __fdividef(value, 1 + __expf(-value));
      } else {
        // A function need not map the padding's zeros to something finite.
        const int column =
            piece / kPiecesPerStep * kStepColumns + i / 2 * 32 + piece % kPiecesPerStep * 2 + i % 2;
        value = column < input.x.columns() ? evaluate_rare(input.function, value) : 0;
      }
    }
    if (input.factor) value *= factor.values[i];
  }
}

// A thread keeps its first kKept pieces in registers, and computes any others twice.
template <bool kAligned, int kKept>
__global__ void __launch_bounds__(kMaxThreads)
    stage_activations(OUTBOARD_ARGUMENTS StagingArguments args, Context context) {
  release_next_kernel();
  const MatmulInput& input = args.input;
  const StagedActivations& staged = args.staged;
  const int token = static_cast<int>(blockIdx.x);
  const RowIndex at = split_row(input.x.shape, token);
  const std::byte* x_row = row_at(input.x, at);
  const std::byte* factor_row = input.factor ? repeated_row(input.factor, at) : nullptr;
  const int pieces = staged.steps * kPiecesPerStep;
  const int stride = static_cast<int>(blockDim.x);
  const int first = static_cast<int>(threadIdx.x);
  await_inputs(context);

  float squares = 0;
  const auto read_factor = [&](int piece) {
    return input.factor ? read_piece<kAligned>(input.factor, factor_row, piece) : Octet{};
  };
  const auto compute = [&](int piece) {
    Octet x = read_piece<kAligned>(input.x, x_row, piece);
    combine(input, piece, x, read_factor(piece), squares);
    return x;
  };
  uint32_t peak = 0;
  const auto note_peak = [&](const Octet& octet) {
#pragma unroll
    for (const float value : octet.values) peak = max(peak, magnitude_bits(value));
  };
  Octet kept[kKept];
  Octet factors[kKept];
#pragma unroll
  for (int i = 0; i < kKept; ++i) {
    kept[i] = read_piece<kAligned>(input.x, x_row, first + i * stride);
    factors[i] = read_factor(first + i * stride);
  }
#pragma unroll
  for (int i = 0; i < kKept; ++i) {
    combine(input, first + i * stride, kept[i], factors[i], squares);
    note_peak(kept[i]);
  }
  for (int piece = first + kKept * stride; piece < pieces; piece += stride)
    note_peak(compute(piece));

  // A power of two that brings the peak to between 2^14 and 2^15.
  const uint32_t exponent = min(max(reduce_block(peak, Max{}, 0U) >> 23, 15U), 254U);
  const float scale = __uint_as_float((127 + 14 + 127 - exponent) << 23);
  float result_scale = __uint_as_float((exponent - 14) << 23);
  if (input.kind == MatmulInput::Kind::normalised) {
    result_scale *= rsqrtf(
        reduce_block(squares, Sum{}, 0.0F) / static_cast<float>(input.x.columns()) + input.epsilon);
  }
  if (first == 0)
    reinterpret_cast<float*>(context.work + staged.scales_offset)[token] = result_scale;

  const auto write_piece = [&](int piece, const Octet& octet) {
    const auto pair = [&](int t) {
      return f16_pair(octet.values[2 * t] * scale, octet.values[2 * t + 1] * scale);
    };
    const int64_t eight_tokens =
        int64_t{piece / kPiecesPerStep} * staged.padded_tokens + token / 8 * 8;
    store(context.work + staged.values_offset + eight_tokens * kTokenStepBytes +
              piece % kPiecesPerStep * 128 + token % 8 * 16,
          uint4{pair(0), pair(1), pair(2), pair(3)});
  };
#pragma unroll
  for (int i = 0; i < kKept; ++i) {
    if (first + i * stride < pieces) write_piece(first + i * stride, kept[i]);
  }
  for (int piece = first + kKept * stride; piece < pieces; piece += stride)
    write_piece(piece, compute(piece));
}

bool has_float2_rows(const Tensor& tensor) {
  return tensor.type == Type::f32 && tensor.columns() % 2 == 0 && tensor.has_aligned_rows(8);
}

}  // namespace

StagedActivations add_staging(Launches& launches, const MatmulInput& input, int token_multiple) {
  StagedActivations staged{};
  staged.tokens = static_cast<int>(input.x.rows());
  staged.padded_tokens = round_up(staged.tokens, token_multiple);
  staged.steps = static_cast<int>(divide_up(input.x.columns(), kStepColumns));
  staged.values_offset =
      launches.take_work(uint64_t{kTokenStepBytes} * staged.steps * staged.padded_tokens);
  staged.scales_offset = launches.take_work(sizeof(float) * staged.padded_tokens);

  const int pieces = staged.steps * kPiecesPerStep;
  const int threads = std::min(round_up(pieces, kWaveWidth), kMaxThreads);
  auto* kernel = stage_activations<false, 1>;
  if (has_float2_rows(input.x) && (!input.factor || has_float2_rows(input.factor))) {
    kernel = pieces > threads ? stage_activations<true, 4> : stage_activations<true, 1>;
  }
  launches.add("matmul_staging", kernel, {staged.tokens, threads}, {input, staged});
  return staged;
}

}  // namespace outboard::gpu
