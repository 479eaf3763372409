// Hopper's own instructions: barriers in shared memory, bulk copies, and warpgroup products.
#pragma once

#include "device/gpu/kernels/platform.cuh"

namespace outboard::gpu {

/// Of copied bytes. Those needed only briefly must not push others out of the cache, such as the
/// code and the inputs of the next kernels.
enum class Reuse : uint8_t { brief, lasting };

OUTBOARD_DEVICE uint64_t cache_policy(Reuse reuse) {
  uint64_t policy;
  if (reuse == Reuse::brief) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  } else {
    asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(policy));
  }
  return policy;
}

/// Lives in shared memory. A phase ends when all arrivals and all expected bytes have come.
class Barrier {
 public:
  OUTBOARD_DEVICE void initialise(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals)
                 : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  OUTBOARD_DEVICE void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  /// Starts a copy to shared memory, and arrives; the phase lasts until the bytes are there.
  OUTBOARD_DEVICE void arrive_with_copy(void* shared, const void* global, int bytes, Reuse reuse) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
        "[%0], [%1], %2, [%3], %4;" ::"r"(shared_address(shared)),
        "l"(global), "r"(bytes), "r"(address()), "l"(cache_policy(reuse))
        : "memory");
  }

  /// Waits for the end of the phase of this parity. A new barrier counts as past phase 1.
  OUTBOARD_DEVICE void wait(int parity) {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(address()),
        "r"(parity)
        : "memory");
  }

 private:
  OUTBOARD_DEVICE uint32_t address() const { return shared_address(&state_); }

  uint64_t state_;
};

/// Describes an operand made of unswizzled 8 x 8 matrices, by the bytes from one to the next along
/// the sum and across it.
OUTBOARD_DEVICE uint64_t matrix_descriptor(const void* shared, int along_bytes, int across_bytes) {
  return (shared_address(shared) & 0x3ffffU) >> 4 | static_cast<uint64_t>(along_bytes >> 4) << 16 |
         static_cast<uint64_t>(across_bytes >> 4) << 32;
}

/// Goes between writing a product's registers and starting it.
OUTBOARD_DEVICE void warpgroup_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

OUTBOARD_DEVICE void warpgroup_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kPending>
OUTBOARD_DEVICE void warpgroup_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Keeps the compiler from moving uses of these registers across a fence or wait.
template <int kParts>
OUTBOARD_DEVICE void pin(float (&sums)[kParts][4]) {
#pragma unroll
  for (int i = 0; i < kParts * 4; ++i) asm volatile("" : "+f"(sums[i / 4][i % 4])::"memory");
}

OUTBOARD_DEVICE void pin(uint32_t (&operand)[4]) {
#pragma unroll
  for (uint32_t& word : operand) asm volatile("" : "+r"(word)::"memory");
}

#define OUTBOARD_SUMS(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])

/// Starts sums += a * b, for 64 x 16 by 16 x 128. Each team holds 16 rows, laid out as for `mma`.
OUTBOARD_DEVICE void warpgroup_mma(float (&sums)[16][4], const uint32_t (&a)[4], uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
      "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
      "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
      "}, {%64, %65, %66, %67}, %68, 1, 1, 1, 0;"
      : OUTBOARD_SUMS(0), OUTBOARD_SUMS(1), OUTBOARD_SUMS(2), OUTBOARD_SUMS(3), OUTBOARD_SUMS(4),
        OUTBOARD_SUMS(5), OUTBOARD_SUMS(6), OUTBOARD_SUMS(7), OUTBOARD_SUMS(8), OUTBOARD_SUMS(9),
        OUTBOARD_SUMS(10), OUTBOARD_SUMS(11), OUTBOARD_SUMS(12), OUTBOARD_SUMS(13),
        OUTBOARD_SUMS(14), OUTBOARD_SUMS(15)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
}

/// The same by 16 x 64.
OUTBOARD_DEVICE void warpgroup_mma(float (&sums)[8][4], const uint32_t (&a)[4], uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
      "}, {%32, %33, %34, %35}, %36, 1, 1, 1, 0;"
      : OUTBOARD_SUMS(0), OUTBOARD_SUMS(1), OUTBOARD_SUMS(2), OUTBOARD_SUMS(3), OUTBOARD_SUMS(4),
        OUTBOARD_SUMS(5), OUTBOARD_SUMS(6), OUTBOARD_SUMS(7)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
}

/// The same by 16 x 32.
OUTBOARD_DEVICE void warpgroup_mma(float (&sums)[4][4], const uint32_t (&a)[4], uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n32k16.f32.f16.f16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
      "}, {%16, %17, %18, %19}, %20, 1, 1, 1, 0;"
      : OUTBOARD_SUMS(0), OUTBOARD_SUMS(1), OUTBOARD_SUMS(2), OUTBOARD_SUMS(3)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
}

#undef OUTBOARD_SUMS

}  // namespace outboard::gpu
