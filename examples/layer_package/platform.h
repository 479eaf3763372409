// What differs between CUDA, HIP and the host, where the tests run a block as a single thread.
// HIP's own headers take longer to compile than these kernels, so its built-ins stand in.
#pragma once

#if defined(__HIP__)
#define EXAMPLE_DEVICE inline __attribute__((device, always_inline))
#define EXAMPLE_GLOBAL __attribute__((device))
#define EXAMPLE_SHARED __attribute__((shared))
#define EXAMPLE_KERNEL(threads) __attribute__((global, amdgpu_flat_work_group_size(1, threads)))
#elif defined(__CUDACC__)
#define EXAMPLE_DEVICE __device__ __forceinline__
#define EXAMPLE_GLOBAL __device__
#define EXAMPLE_SHARED __shared__
#define EXAMPLE_KERNEL(threads) __global__ __launch_bounds__(threads)
#else
#include <cmath>
#define EXAMPLE_DEVICE inline
#endif

// Unrolling the long loops gains little, and takes most of the time to compile.
#if defined(__HIP__) || defined(__CUDACC__)
#define EXAMPLE_ROLLED _Pragma("unroll 1")
#define EXAMPLE_IN_FOURS _Pragma("unroll 4")
#else
#define EXAMPLE_ROLLED
#define EXAMPLE_IN_FOURS
#endif

namespace outboard::example {

#if defined(__HIP__)

EXAMPLE_DEVICE int block_x() { return __builtin_amdgcn_workgroup_id_x(); }
EXAMPLE_DEVICE int block_y() { return __builtin_amdgcn_workgroup_id_y(); }
EXAMPLE_DEVICE int thread_x() { return __builtin_amdgcn_workitem_id_x(); }
EXAMPLE_DEVICE int thread_z() { return __builtin_amdgcn_workitem_id_z(); }
EXAMPLE_DEVICE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
EXAMPLE_DEVICE float exponential(float x) { return __builtin_expf(x); }
EXAMPLE_DEVICE float inverse_root(float x) { return __builtin_amdgcn_rsqf(x); }
EXAMPLE_DEVICE float reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }

#elif defined(__CUDACC__)

EXAMPLE_DEVICE int block_x() { return blockIdx.x; }
EXAMPLE_DEVICE int block_y() { return blockIdx.y; }
EXAMPLE_DEVICE int thread_x() { return threadIdx.x; }
EXAMPLE_DEVICE int thread_z() { return threadIdx.z; }
EXAMPLE_DEVICE void barrier() { __syncthreads(); }
EXAMPLE_DEVICE float exponential(float x) { return __expf(x); }
EXAMPLE_DEVICE float inverse_root(float x) { return rsqrtf(x); }
EXAMPLE_DEVICE float reciprocal(float x) { return __fdividef(1, x); }

#else

inline void barrier() {}
inline float exponential(float x) { return std::exp(x); }
inline float inverse_root(float x) { return 1 / std::sqrt(x); }
inline float reciprocal(float x) { return 1 / x; }

#endif

/// Threads that share work.
struct Team {
  int member;
  int size;

  /// Calls `task` once for each index below `count`, and then waits for the rest of the block.
  template <typename Task>
  EXAMPLE_DEVICE void for_each(int count, const Task& task) const {
    EXAMPLE_ROLLED
    for (int index = member; index < count; index += size) task(index);
    barrier();
  }
};

}  // namespace outboard::example
