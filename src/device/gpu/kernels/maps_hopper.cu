// Window blocks and convolutions with warpgroup products. Four teams then read each slab from
// shared memory once, and not once each, which is what limits them otherwise.
#include "device/gpu/kernels/convolution.cuh"
#include "device/gpu/kernels/hopper.cuh"
#include "device/gpu/kernels/window_block.cuh"

namespace outboard::gpu {
namespace {

struct WarpgroupProducts {
  static OUTBOARD_DEVICE void publish_copies() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  template <int kParts, int kSteps, typename Work>
  static OUTBOARD_DEVICE void add(float (&sums)[kParts][4], uint32_t (&a)[kSteps][4],
                                  const std::byte* slab, const Work& meanwhile) {
    constexpr int kAtOnce = std::min(kParts, 8);
    constexpr int kPartBytes = 2 * kSteps * kPieceBytes;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) pin(a[step]);
    pin(sums);
    warpgroup_fence();
    const uint64_t descriptor = matrix_descriptor(slab, kPieceBytes, kPartBytes);
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int part = 0; part < kParts; part += kAtOnce) {
        warpgroup_mma(reinterpret_cast<float(&)[kAtOnce][4]>(sums[part]), a[step],
                      descriptor + ((part * kPartBytes + step * 2 * kPieceBytes) >> 4));
      }
    }
    warpgroup_commit();
    meanwhile();
    warpgroup_wait<0>();
    pin(sums);
  }
};

}  // namespace

BlockKernel hopper_block_kernel(size_t form) {
  return std::array<BlockKernel, kBlockForms.size()>{window_block<0, WarpgroupProducts>,
                                                     window_block<1, WarpgroupProducts>,
                                                     window_block<2, WarpgroupProducts>}
      .at(form);
}

ConvolutionKernel hopper_convolution_kernel() {
  return convolve_tiles<kManyFilters, WarpgroupProducts>;
}

}  // namespace outboard::gpu
