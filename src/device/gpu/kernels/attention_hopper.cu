// Attention without a mask tensor on Hopper's warpgroup instructions, in f16 or bf16 throughout.
//
// A block has 128 tokens of one head. One thread has the copy engine fetch tiles of 128 cells, and
// two warpgroups take 64 tokens each. As in FlashAttention-3 (Shah and others, 2024), the softmax
// of one tile runs while the tensor cores weigh the values of the tile before, and the warpgroups
// take turns at starting their products.
#include <dlfcn.h>

#include <numbers>

#include "device/gpu/kernels/attention.h"
#include "device/gpu/kernels/attention_hopper_tokens.cuh"

namespace outboard::gpu {
namespace hopper_flash {
namespace {

template <int kSize>
OUTBOARD_DEVICE void fetch_tiles(const Arguments& args, const Task& task, Shared<kSize>& shared) {
  const auto fetch = [](Barrier& filled, std::byte* tile, const CUtensorMap& map, int4 first) {
    filled.arrive_expecting(kSize / kSlabColumns * kSlabBytes);
#pragma unroll
    for (; first.x < kSize; first.x += kSlabColumns, tile += kSlabBytes)
      filled.copy_box(tile, &map, first);
  };
  fetch(shared.queries_filled, shared.queries, args.q,
        {0, task.first_token, task.head, task.batch});
  const int head = task.head / args.head_group;
  const int batch = task.batch / args.batch_group;
#pragma unroll 1
  for (int tile = 0; tile < task.tiles; ++tile) {
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      auto& slot = shared.slots[which][tile % kStages];
      slot.emptied.wait((tile / kStages + 1) % 2);
      fetch(slot.filled, shared.cache[which][tile % kStages], which == 0 ? args.k : args.v,
            {0, tile * kTileRows, head, batch});
    }
  }
}

template <Type kType, int kSize>
__global__ void __launch_bounds__(kThreads, 1)
    hopper_attention(OUTBOARD_ARGUMENTS Arguments args, Context context) {
  std::byte* memory = dynamic_shared_memory();
  auto& shared =
      *reinterpret_cast<Shared<kSize>*>(memory + -shared_address(memory) % kSwizzleBytes);
  if (threadIdx.x == 0) shared.queries_filled.initialise(1);
  if (threadIdx.x < 2 * kStages) {
    auto& slot = shared.slots[threadIdx.x / kStages][threadIdx.x % kStages];
    slot.filled.initialise(1);
    slot.emptied.initialise(2 * kGroupThreads / kTeamWidth);
  }
  __syncthreads();
  begin_kernel(context);
  const Task task(args);
  const int group = from_first_lane(static_cast<int>(threadIdx.x) / kGroupThreads);
  if (group == 2) {
    shrink_registers<40>();
    if (threadIdx.x % kGroupThreads == 0) fetch_tiles(args, task, shared);
  } else {
    grow_registers<232>();
    Tokens<kType, kSize> tokens(args, task, shared, group);
    tokens.attend();
    tokens.store_results();
  }
}

// False for strides that the copy engine cannot follow. It reads zeros past the last row.
bool describe_tiles(const Tensor& tensor, CUtensorMap& map) {
  static auto* const encode = [] {
    void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(
        driver != nullptr ? dlsym(driver, "cuTensorMapEncodeTiled") : nullptr);
  }();
  std::array<cuuint64_t, kRank> shape{};
  std::array<cuuint64_t, kRank> strides{};
  for (int axis = 0; axis < kRank; ++axis) {
    shape[axis] = tensor.shape[axis];
    strides[axis] = shape[axis] > 1 ? tensor.strides[axis] : tensor.row_bytes();
    if (strides[axis] == 0) return false;
  }
  constexpr std::array<cuuint32_t, kRank> kBox = {kSlabColumns, kTileRows, 1, 1};
  constexpr std::array<cuuint32_t, kRank> kSteps = {1, 1, 1, 1};
  return encode != nullptr && tensor.has_aligned_rows(16) &&
         encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, kRank, tensor.data, shape.data(), &strides[1],
                kBox.data(), kSteps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

template <int kSize>
void add_kernel(Launches& launches, int64_t blocks, const Arguments& args) {
  launches.add("attention_hopper",
               args.output.type == Type::f16 ? hopper_attention<Type::f16, kSize>
                                             : hopper_attention<Type::bf16, kSize>,
               {blocks, kThreads, sizeof(Shared<kSize>) + kSwizzleBytes}, args);
}

}  // namespace
}  // namespace hopper_flash

bool add_hopper_attention(Launches& launches, const Attention& attention) {
  using namespace hopper_flash;
  constexpr int64_t kCachedBytes = 16 << 20;
  const auto& [q, k, v, output, scoring] = attention;
  const int64_t token_blocks = divide_up(q.shape[1], kTileRows);
  const int64_t heads = q.shape[2] * q.shape[3];
  const int64_t head_group = q.shape[2] / k.shape[2];
  const int64_t cached_heads =
      std::max<int64_t>(kCachedBytes / (2 * k.row_bytes() * k.shape[1]), 1);
  Arguments args{.output = output,
                 .softmax = scoring.parameters,
                 .exponent_scale = scoring.parameters.scale * std::numbers::log2e_v<float>,
                 .cells = static_cast<int>(k.shape[1]),
                 .token_blocks = static_cast<int>(token_blocks),
                 .heads_at_once = static_cast<int>(std::min(cached_heads * head_group, heads)),
                 .head_group = static_cast<int>(head_group),
                 .batch_group = static_cast<int>(q.shape[3] / k.shape[3])};
  if (!describe_tiles(q, args.q) || !describe_tiles(k, args.k) || !describe_tiles(v, args.v))
    return false;
  if (q.columns() == 64) {
    add_kernel<64>(launches, token_blocks * heads, args);
  } else {
    add_kernel<128>(launches, token_blocks * heads, args);
  }
  return true;
}

}  // namespace outboard::gpu
