// Hopper's own instructions: barriers in shared memory, bulk copies, and warpgroup products.
#pragma once

#include "device/gpu/kernels/platform.cuh"
#include "tensor/type.h"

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

  /// The phase then lasts until copies have brought so many bytes.
  OUTBOARD_DEVICE void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }

  /// Starts copying one box of a tensor map of four dimensions, from the element at `first`.
  OUTBOARD_DEVICE void copy_box(void* shared, const void* map, int4 first) {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(shared_address(shared)),
        "l"(map), "r"(first.x), "r"(first.y), "r"(first.z), "r"(first.w), "r"(address())
        : "memory");
  }

  /// Starts a copy to shared memory, and arrives; the phase lasts until the bytes are there.
  OUTBOARD_DEVICE void arrive_with_copy(void* shared, const void* global, int bytes, Reuse reuse) {
    arrive_expecting(bytes);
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

/// The same for an operand in rows of 128 swizzled bytes, by the bytes from one slab of such rows
/// to the next, and from one eight rows to the next.
OUTBOARD_DEVICE uint64_t swizzled_descriptor(const void* shared, int slab_bytes, int octet_bytes) {
  return matrix_descriptor(shared, slab_bytes, octet_bytes) | uint64_t{1} << 62;
}

OUTBOARD_DEVICE uint64_t advanced(uint64_t descriptor, int bytes) {
  return descriptor + bytes / 16;
}

/// One of the block's numbered barriers, which is passed when `threads` have arrived or wait.
OUTBOARD_DEVICE void await_named(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

OUTBOARD_DEVICE void arrive_named(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

/// Hands a warpgroup's registers to those that grow theirs.
template <int kRegisters>
OUTBOARD_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
OUTBOARD_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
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

#define OUTBOARD_PART(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define OUTBOARD_PARTS(i) \
  OUTBOARD_PART(i), OUTBOARD_PART(i + 1), OUTBOARD_PART(i + 2), OUTBOARD_PART(i + 3)
#define OUTBOARD_SUMS_32 OUTBOARD_PARTS(0)
#define OUTBOARD_SUMS_64 OUTBOARD_SUMS_32, OUTBOARD_PARTS(4)
#define OUTBOARD_SUMS_128 OUTBOARD_SUMS_64, OUTBOARD_PARTS(8), OUTBOARD_PARTS(12)
#define OUTBOARD_NAMES_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define OUTBOARD_NAMES_64 \
  OUTBOARD_NAMES_32       \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define OUTBOARD_NAMES_128                                                             \
  OUTBOARD_NAMES_64                                                                    \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define OUTBOARD_WGMMA_OF(types, width, operands, ...)                     \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #width "k16.f32." types \
               " {" OUTBOARD_NAMES_##width "}, " operands                  \
               : OUTBOARD_SUMS_##width                                     \
               : __VA_ARGS__)
#define OUTBOARD_WGMMA(...)                      \
  if constexpr (kType == Type::f16) {            \
    OUTBOARD_WGMMA_OF("f16.f16", __VA_ARGS__);   \
  } else {                                       \
    OUTBOARD_WGMMA_OF("bf16.bf16", __VA_ARGS__); \
  }

/// Starts sums += a * b, for 64 x 16 by 16 x 128. Each team holds 16 rows, laid out as for `mma`.
/// b lies in shared memory column by column, or with kByRows row by row.
template <Type kType = Type::f16, bool kByRows = false>
OUTBOARD_DEVICE void warpgroup_mma(float (&sums)[16][4], const uint32_t (&a)[4], uint64_t b) {
  OUTBOARD_WGMMA(128, "{%64, %65, %66, %67}, %68, 1, 1, 1, %69;", "r"(a[0]), "r"(a[1]), "r"(a[2]),
                 "r"(a[3]), "l"(b), "n"(int{kByRows}))
}

/// The same by 16 x 64.
template <Type kType = Type::f16, bool kByRows = false>
OUTBOARD_DEVICE void warpgroup_mma(float (&sums)[8][4], const uint32_t (&a)[4], uint64_t b) {
  OUTBOARD_WGMMA(64, "{%32, %33, %34, %35}, %36, 1, 1, 1, %37;", "r"(a[0]), "r"(a[1]), "r"(a[2]),
                 "r"(a[3]), "l"(b), "n"(int{kByRows}))
}

/// The same by 16 x 32.
template <Type kType = Type::f16, bool kByRows = false>
OUTBOARD_DEVICE void warpgroup_mma(float (&sums)[4][4], const uint32_t (&a)[4], uint64_t b) {
  OUTBOARD_WGMMA(32, "{%16, %17, %18, %19}, %20, 1, 1, 1, %21;", "r"(a[0]), "r"(a[1]), "r"(a[2]),
                 "r"(a[3]), "l"(b), "n"(int{kByRows}))
}

/// The same by 16 x 128, with a in shared memory too. Unless it `adds`, it replaces the sums.
template <Type kType>
OUTBOARD_DEVICE void warpgroup_mma_shared(float (&sums)[16][4], uint64_t a, uint64_t b, bool adds) {
  if (adds) {
    OUTBOARD_WGMMA(128, "%64, %65, 1, 1, 1, 0, 0;", "l"(a), "l"(b))
  } else {
    OUTBOARD_WGMMA(128, "%64, %65, 0, 1, 1, 0, 0;", "l"(a), "l"(b))
  }
}

#undef OUTBOARD_WGMMA
#undef OUTBOARD_WGMMA_OF
#undef OUTBOARD_NAMES_128
#undef OUTBOARD_NAMES_64
#undef OUTBOARD_NAMES_32
#undef OUTBOARD_SUMS_128
#undef OUTBOARD_SUMS_64
#undef OUTBOARD_SUMS_32
#undef OUTBOARD_PARTS
#undef OUTBOARD_PART

}  // namespace outboard::gpu
