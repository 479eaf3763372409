// The vendor's library of dense products: cuBLAS in blas_cuda.cpp, rocBLAS in blas_hip.cpp. It is
// loaded at run time, so that neither a build nor a machine needs to have it.
#pragma once

#include <dlfcn.h>

#include <bit>

#include "device/gpu/kernels/launch.h"
#include "device/gpu/runtime/api.h"

namespace outboard::gpu {

/// What the libraries multiply a product by, in the type of its sums. Zero is the same in both.
inline uint32_t one_for(const Gemm& gemm) {
  return gemm.output.type == Type::i32 ? 1 : std::bit_cast<uint32_t>(1.0F);
}

/// For one thread at a time, and any of its GPU's streams.
class Blas {
 public:
  virtual ~Blas() = default;
  /// Only queues work, and so may be recorded. The same call gives the same bits.
  virtual void multiply(const Gemm& gemm, std::byte* work, cudaStream_t stream) = 0;
};

/// For the calling thread's GPU. Throws, saying why there is none.
std::unique_ptr<Blas> load_blas(const cudaDeviceProp& properties);

template <typename Function>
void find_function(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  if (function == nullptr) fail(ErrorCode::unsupported, "the library lacks {}", name);
}

}  // namespace outboard::gpu
