// A thread for each row of an 8 x 8 matrix: see matmul_tiling.h. A block takes one token, or two
// whose threads alternate, so that they fill the 32 bytes that memory moves at once.
#include "device/gpu/kernels/experts.cuh"
#include "device/gpu/kernels/gate.cuh"
#include "device/gpu/kernels/half_range.cuh"
#include "device/gpu/kernels/matmul_tiling.h"
#include "device/gpu/kernels/reduce.cuh"
#include "device/gpu/kernels/tensor_core.cuh"

namespace outboard::gpu {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kPiecesPerStep = kStepColumns / 8;
// A thread keeps this many pieces in registers, and computes any others twice.
constexpr int kKept = 2;

struct StagingArguments {
  MatmulInput input;
  StagedActivations staged;
  int copies;  // Of each row: one for each expert that reads it.
  int paired;  // 1 if a block takes two tokens, and else 0.
};

// The quick forms are for dense, aligned f32 rows of whole pairs, with no gate or with a quick one.
enum class Form : uint8_t { any, quick, quick_gated };

OUTBOARD_DEVICE int column_of(int piece, int i) {
  return piece / kPiecesPerStep * kStepColumns + i / 2 * 32 + piece % kPiecesPerStep * 2 + i % 2;
}

template <Form kForm>
OUTBOARD_DEVICE Octet read_piece(const Tensor& tensor, const std::byte* row, int piece) {
  Octet octet{};
  if (row == nullptr || column_of(piece, 0) >= tensor.columns()) return octet;
#pragma unroll
  for (int i = 0; i < 8; i += 2) {
    const int column = column_of(piece, i);
    if constexpr (kForm != Form::any) {
      if (column >= static_cast<int>(tensor.columns())) continue;
      const auto pair =
          load<float2>(reinterpret_cast<const float*>(row) + column_of(piece, 0) + i * 16);
      octet.values[i] = pair.x;
      octet.values[i + 1] = pair.y;
    } else {
      if (column < tensor.columns()) octet.values[i] = read(tensor, row, column);
      if (column + 1 < tensor.columns()) octet.values[i + 1] = read(tensor, row, column + 1);
    }
  }
  return octet;
}

template <Form kForm>
OUTBOARD_DEVICE void combine(const MatmulInput& input, int piece, Octet& x, const Octet& factor,
                             float& squares) {
  const auto for_each = [&](const auto& combined) {
#pragma unroll
    for (int i = 0; i < 8; ++i) x.values[i] = combined(i, x.values[i], factor.values[i]);
  };
  const Gate& gate = input.gate;
  if (kForm == Form::quick_gated && gate.clamped) {
    for_each([&](int, float value, float up) { return clamped_gate(gate.limits, value, up); });
  } else if (kForm == Form::quick_gated) {
    for_each([&](int, float value, float up) { return quick_gate(gate.function, value) * up; });
  } else if (kForm == Form::any && input.kind == MatmulInput::Kind::gated) {
    // A function need not map the padding's zeros to something finite.
    for_each([&](int i, float value, float up) {
      return column_of(piece, i) < input.x.columns() ? apply_gate(gate, value, up) : 0;
    });
  } else {
    for_each([&](int, float value, float gain) {
      squares = fmaf(value, value, squares);
      return input.factor ? value * gain : value;
    });
  }
}

// Over the threads of this one's token, for values of which 0 is neutral.
template <typename T, typename Combine>
OUTBOARD_DEVICE T reduce_token(T value, Combine combine, bool paired) {
  __shared__ T of_team[2 * kMaxThreads / kTeamWidth];
  const auto reduce_alternate_lanes = [&](T part) {
#pragma unroll
    for (int distance = kTeamWidth / 2; distance > 1; distance /= 2)
      part = combine(part, shuffle_xor(part, distance));
    return part;
  };
  value = reduce_alternate_lanes(value);
  if (team_lane() < 2) of_team[2 * team_index() + team_lane()] = value;
  __syncthreads();
  const auto stored = [&](int i) {
    return i < static_cast<int>(2 * blockDim.x / kTeamWidth) ? of_team[i] : 0;
  };
  value = reduce_alternate_lanes(combine(stored(team_lane()), stored(team_lane() + kTeamWidth)));
  const T other = shuffle_xor(value, 1);
  return paired ? value : combine(value, other);
}

template <Form kForm>
__global__ void __launch_bounds__(kMaxThreads)
    stage_activations(OUTBOARD_ARGUMENTS StagingArguments args, Context context) {
  release_next_kernel();
  const MatmulInput& input = args.input;
  const StagedActivations& staged = args.staged;
  const auto place = static_cast<int>((blockIdx.x << args.paired) + (threadIdx.x & args.paired));
  const int pieces = staged.steps * kPiecesPerStep;
  const int stride = static_cast<int>(blockDim.x) >> args.paired;
  const int first = static_cast<int>(threadIdx.x) >> args.paired;
  int token = min(place, staged.tokens - 1);
  if (staged.sorted) {
    await_inputs(context);
    const int row = row_at_place(staged.sorted, place, context);
    if (from_first_lane(row) < 0) return;
    token = max(row, 0) / args.copies;
  }
  const RowIndex at = split_row(input.x.shape, token);
  const std::byte* x_row = row_at(input.x, at);
  const std::byte* factor_row = input.factor ? repeated_row(input.factor, at) : nullptr;
  if (!staged.sorted) await_inputs(context);

  float squares = 0;
  const auto read_factor = [&](int piece) {
    return read_piece<kForm>(input.factor, factor_row, piece);
  };
  const auto compute = [&](int piece) {
    Octet x = read_piece<kForm>(input.x, x_row, piece);
    combine<kForm>(input, piece, x, read_factor(piece), squares);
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
    kept[i] = read_piece<kForm>(input.x, x_row, first + i * stride);
    factors[i] = read_factor(first + i * stride);
  }
#pragma unroll
  for (int i = 0; i < kKept; ++i) {
    combine<kForm>(input, first + i * stride, kept[i], factors[i], squares);
    note_peak(kept[i]);
  }
#pragma unroll 1
  for (int piece = first + kKept * stride; piece < pieces; piece += stride)
    note_peak(compute(piece));

  const HalfRange range = half_range(reduce_token(peak, Max{}, args.paired != 0));
  const float scale = range.into;
  float result_scale = range.back;
  if (input.kind == MatmulInput::Kind::normalised) {
    result_scale *= rsqrtf(reduce_token(squares, Sum{}, args.paired != 0) /
                               static_cast<float>(input.x.columns()) +
                           input.epsilon);
  }
  if (first == 0)
    reinterpret_cast<float*>(context.work + staged.scales_offset)[place] = result_scale;

  const auto write_piece = [&](int piece, const Octet& octet) {
    const auto pair = [&](int t) {
      return f16_pair(octet.values[2 * t] * scale, octet.values[2 * t + 1] * scale);
    };
    const int64_t eight_tokens =
        int64_t{piece / kPiecesPerStep} * staged.padded_tokens + place / 8 * 8;
    store(context.work + staged.values_offset + eight_tokens * kTokenStepBytes +
              piece % kPiecesPerStep * 128 + place % 8 * 16,
          uint4{pair(0), pair(1), pair(2), pair(3)});
  };
#pragma unroll
  for (int i = 0; i < kKept; ++i) {
    if (first + i * stride < pieces) write_piece(first + i * stride, kept[i]);
  }
#pragma unroll 1
  for (int piece = first + kKept * stride; piece < pieces; piece += stride)
    write_piece(piece, compute(piece));
}

bool has_quick_rows(const Tensor& tensor) {
  return tensor.type == Type::f32 && tensor.columns() % 2 == 0 && tensor.has_aligned_rows(8);
}

}  // namespace

StagedActivations add_staging(Launches& launches, const Matmul& matmul, int block_tokens) {
  const MatmulInput& input = matmul.input;
  StagedActivations staged{};
  staged.tokens = static_cast<int>(input.x.rows());
  staged.padded_tokens = round_up(staged.tokens, block_tokens);
  int copies = 1;
  if (matmul.choice) {
    staged.sorted = add_row_sort(launches, matmul.choice, block_tokens);
    staged.padded_tokens = staged.sorted.place_count;
    copies = matmul.choice.rows() / staged.tokens;
  }
  staged.steps = static_cast<int>(divide_up(input.x.columns(), kStepColumns));
  staged.values_offset =
      launches.take_work(uint64_t{kTokenStepBytes} * staged.steps * staged.padded_tokens);
  staged.scales_offset = launches.take_work(sizeof(float) * staged.padded_tokens);

  const int pieces = staged.steps * kPiecesPerStep;
  const int token_threads = divide_up(pieces, kKept);
  const int places = staged.sorted ? staged.padded_tokens : staged.tokens;
  const int paired =
      2 * token_threads <= kMaxThreads && places >= 2 * launches.capabilities().multiprocessors ? 1
                                                                                                : 0;
  const int threads = std::min(round_up(token_threads << paired, kTeamWidth), kMaxThreads);
  auto* kernel = stage_activations<Form::any>;
  if (has_quick_rows(input.x) && (!input.factor || has_quick_rows(input.factor))) {
    if (input.kind != MatmulInput::Kind::gated) {
      kernel = stage_activations<Form::quick>;
    } else if (input.gate.clamped || is_quick_gate(input.gate.function)) {
      kernel = stage_activations<Form::quick_gated>;
    }
  }
  launches.add("matmul_staging", kernel, {divide_up(places, 1 << paired), threads},
               {input, staged, copies, paired});
  return staged;
}

}  // namespace outboard::gpu
