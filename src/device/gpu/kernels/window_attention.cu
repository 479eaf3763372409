// Attention in windows: alone and in float32, or as a whole block on tensor cores.
#include "device/gpu/kernels/window_attention.h"
#include "device/gpu/kernels/window_block.cuh"
#include "device/gpu/kernels/window_plain.cuh"

namespace outboard::gpu {
namespace {

// One slab of a block's packed weights, and where in the weights its 32 columns come from.
struct SlabSource {
  enum class Part : uint8_t { keys, values, queries, other };

  WindowBlock::Linear linear;
  int first;  // Of the padded columns.
  int real;   // Of each `padded` columns, so many are not padding.
  int padded;
  int columns;  // Without padding.
  int skipped;  // Rows of the weights before column 0.
  bool inward;  // The columns are its outputs. Otherwise they are its depth.
  Part part;

  static OUTBOARD_DEVICE SlabSource of(const PackedBlock& packed, int slab) {
    const WindowBlock& block = packed.block;
    if (const int rest = slab - 4 * packed.groups; rest >= 0) {
      const bool inward = rest % 2 == 0;
      return {inward ? block.expansion : block.contraction,
              rest / 2 * kGroupColumns,
              1,
              1,
              block.hidden,
              0,
              inward,
              Part::other};
    }
    const bool inward = slab % 4 < 3;
    const int columns = block.heads * block.head_size;
    return {inward ? block.qkv : block.projection,
            slab / 4 * kGroupColumns,
            block.head_size,
            packed.form.head_size,
            columns,
            inward ? (slab % 4 + 1) % 3 * columns : 0,
            inward,
            static_cast<Part>(slab % 4)};
  }

  // Negative for padding.
  OUTBOARD_DEVICE int index_of(int column) const {
    const int within = (first + column) % padded;
    const int index = (first + column) / padded * real + within;
    return within < real && index < columns ? skipped + index : -1;
  }

  OUTBOARD_DEVICE uint16_t weight(int index, int channels, int padded_channels) const {
    const auto [output, depth] = SlabElement::at(index, inward ? padded_channels : kGroupColumns);
    const int channel = channel_of_column<4>(inward ? depth : output);
    const int column = index_of(inward ? output : depth);
    if (column < 0 || channel >= channels) return 0;
    return linear.weights[inward ? column * channels + channel : channel * columns + column];
  }
};

OUTBOARD_DEVICE float entry_or_zero(const float* vector, int index, int count) {
  return vector != nullptr && index >= 0 && index < count ? vector[index] : 0;
}

OUTBOARD_DEVICE float table_entry(const WindowBlock& block, int head, int entry) {
  if (head >= block.heads) return 0;
  if (entry == kScaleEntry) return block.scales[head] * kLog2E;
  return entry_or_zero(block.bias, entry * block.heads + head, kScaleEntry * block.heads) * kLog2E;
}

// A thread for each weight. A slab's first threads also write what goes with it.
__global__ void __launch_bounds__(kMapThreads)
    pack_block(OUTBOARD_ARGUMENTS PackedBlock packed, Context context) {
  begin_kernel(context);
  const WindowBlock& block = packed.block;
  const BlockForm& form = packed.form;
  const int slab = static_cast<int>(grid_thread()) / (kGroupColumns * form.channels);
  const int index = static_cast<int>(grid_thread()) % (kGroupColumns * form.channels);
  const int slot = slab % form.slabs_per_stage;
  std::byte* vectors = context.work + packed.offset;
  std::byte* stage =
      vectors + form.vector_bytes() + slab / form.slabs_per_stage * form.stage_bytes();
  const SlabSource source = SlabSource::of(packed, slab);
  store(stage + slot * form.slab_bytes() + index * 2,
        source.weight(index, block.channels, form.channels));
  if (source.inward && index < kGroupColumns) {
    const bool totals = source.part == SlabSource::Part::values && packed.totals_in_values() &&
                        index % form.head_size == form.head_size - 1;
    store(stage + form.bias_offset(slot) + index * 4,
          totals ? 1 : entry_or_zero(source.linear.bias, source.index_of(index), INT32_MAX));
  }
  if (source.part == SlabSource::Part::queries && index < form.heads_per_group() * kTableFloats) {
    const int head = source.first / form.head_size + index / kTableFloats;
    store(stage + form.table_offset() + index * 4, table_entry(block, head, index % kTableFloats));
  }
  if (slab < 2 && index < kBranchVectors * form.channels) {
    const auto which = static_cast<BranchVector>(index / form.channels);
    const WindowBlock::Norm norm = slab == 0 ? block.norms[0] : block.norms[1];
    const float* vector = slab == 0 ? block.projection.bias : block.contraction.bias;
    if (which != BranchVector::bias)
      vector = which == BranchVector::norm_weight ? norm.weight : norm.bias;
    store(vectors + (slab * kBranchVectors * form.channels + index) * 4,
          entry_or_zero(vector, index % form.channels, block.channels));
  }
}

// The wider forms need nearly all of a thread's registers, and AMD's matrix step takes many more.
constexpr size_t kUsableForms = kSpareRegisters ? kBlockForms.size() : 1;

size_t form_for(int64_t channels, int64_t head_size) {
  const auto fits = [&](const BlockForm& form) {
    return channels <= form.channels && head_size <= form.head_size;
  };
  return std::ranges::find_if(kBlockForms, fits) - kBlockForms.begin();
}

template <size_t kForm = 0>
BlockKernel block_kernel(const Capabilities& device, size_t form) {
  if constexpr (kForm + 1 < kUsableForms) {
    if (form > kForm) return block_kernel<kForm + 1>(device, form);
  }
  if constexpr (!kAmdLimits) {
    if (device.warpgroup_mma) return hopper_block_kernel(form);
  }
  return window_block<kForm, TeamProducts>;
}

}  // namespace

void add_window_attention(Launches& launches, const Call& call) {
  const auto heads = static_cast<int>(call.inputs[1].columns());
  const PlainWindows args{call.inputs[0],
                          call.output,
                          reinterpret_cast<const float*>(call.inputs[1].data),
                          reinterpret_cast<const float*>(call.inputs[2].data),
                          call.parameters.as<WindowAttentionParameters>(),
                          heads,
                          static_cast<int>(call.output.columns() / heads),
                          call.op == Op::pooled_attention};
  const bool floats = args.qkv.type == Type::f32 && args.qkv.has_dense_rows();
  launches.add("window_attention", floats ? plain_windows<true> : plain_windows<false>,
               streaming(strided_geometry(args.threads(), kPlainThreads, kPlainThreads)), args);
}

bool fits_window_block(int64_t channels, int64_t heads, int64_t head_size, int64_t hidden) {
  constexpr int64_t kMaxHeads = 64;  // These keep every offset into the weights within an int.
  constexpr int64_t kMaxHidden = 1 << 14;
  return channels % 4 == 0 && form_for(channels, head_size) < kUsableForms && heads <= kMaxHeads &&
         hidden <= kMaxHidden;
}

void add_window_block(Launches& launches, const WindowBlock& block) {
  const size_t index = form_for(block.channels, block.head_size);
  const BlockForm& form = kBlockForms.at(index);
  const int groups = divide_up(block.heads, form.heads_per_group());
  const int slabs = 4 * groups + 2 * divide_up(block.hidden, kGroupColumns);
  const uint64_t offset =
      launches.take_work(form.vector_bytes() + slabs / form.slabs_per_stage * form.stage_bytes());
  const int running = 2 * kWindowsPerBlock * launches.capabilities().multiprocessors;
  const int rows_ahead = divide_up(running, block.width / WindowBlock::kSize) * WindowBlock::kSize;
  const PackedBlock packed{block, form, offset, groups, slabs, int64_t{rows_ahead} * block.width};
  launches.add("pack_block", pack_block,
               {slabs * kGroupColumns * form.channels / kMapThreads, kMapThreads}, packed);
  const int windows = block.width * block.height * block.maps / kWindowTokens;
  launches.add("window_block", block_kernel(launches.capabilities(), index),
               streaming({divide_up(windows, kWindowsPerBlock), kMapThreads, form.shared_bytes()}),
               packed);
}

}  // namespace outboard::gpu
