#include "device/gpu/runtime/blas.h"
#include "device/gpu/runtime/cublas_api.h"

namespace outboard::gpu {
namespace {

void check_cublas(int status, const char* doing) {
  if (status == cublas::kSuccess) return;
  fail(status == cublas::kAllocationFailed ? ErrorCode::out_of_memory : ErrorCode::device_failure,
       "cuBLAS failed {}: status {}", doing, status);
}

int cublas_type(Type type) {
  switch (type) {
    case Type::f16: return cublas::kF16;
    case Type::bf16: return cublas::kBf16;
    case Type::i8: return cublas::kI8;
    case Type::i32: return cublas::kI32;
    default: return cublas::kF32;
  }
}

int cublas_arithmetic(Type inputs) {
  if (inputs == Type::i8) return cublas::kComputeI32;
  return inputs == Type::f32 ? cublas::kComputeStrictF32 : cublas::kComputeF32;
}

class Cublas final : public Blas {
 public:
  explicit Cublas(const cublas::Functions& api) : api_(api), handle_(nullptr, api.destroy) {
    void* handle = nullptr;
    check_cublas(api_.create(&handle), "to start");
    handle_.reset(handle);
    check_cublas(api_.set_math_mode(handle, cublas::kNoNarrowSums), "to start");
  }

  void multiply(const Gemm& gemm, std::byte* work, cudaStream_t stream) override {
    // In this order, since a new stream resets the workspace.
    check_cublas(api_.set_stream(handle_.get(), stream), "to take a stream");
    check_cublas(
        api_.set_workspace(handle_.get(), work + gemm.workspace_offset, Gemm::kWorkspaceBytes),
        "to take its workspace");
    const auto& [columns, count, workspace_offset, a, b, c] = gemm;
    const uint32_t one = one_for(gemm);
    const uint32_t zero = 0;
    // The library's matrices lie column by column.
    check_cublas(api_.gemm(handle_.get(), a.transposed ? cublas::kAsItIs : cublas::kTransposed,
                           b.transposed ? cublas::kTransposed : cublas::kAsItIs, a.rows, b.rows,
                           columns, &one, a.address(work), cublas_type(a.type), a.pitch, a.stride,
                           b.address(work), cublas_type(b.type), b.pitch, b.stride, &zero,
                           c.address(work), cublas_type(c.type), c.pitch, c.stride, count,
                           cublas_arithmetic(a.type), cublas::kDefaultAlgorithm),
                 "to multiply");
  }

 private:
  cublas::Functions api_;
  std::unique_ptr<void, int (*)(void*)> handle_;
};

}  // namespace

std::unique_ptr<Blas> load_blas(const cudaDeviceProp& /*properties*/) {
  const std::string name = fmt::format("libcublas.so.{}", CUDART_VERSION / 1000);
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(ErrorCode::unsupported, "{}", dlerror());
  cublas::Functions api{};
  find_function(library, "cublasCreate_v2", api.create);
  find_function(library, "cublasDestroy_v2", api.destroy);
  find_function(library, "cublasSetMathMode", api.set_math_mode);
  find_function(library, "cublasSetStream_v2", api.set_stream);
  find_function(library, "cublasSetWorkspace_v2", api.set_workspace);
  find_function(library, "cublasGemmStridedBatchedEx", api.gemm);
  return std::make_unique<Cublas>(api);
}

}  // namespace outboard::gpu
