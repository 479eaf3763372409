#include "device/gpu/runtime/blas.h"
#include "device/gpu/runtime/cublas_api.h"

namespace outboard::gpu {
namespace {

void check_cublas(int status, const char* doing) {
  if (status == cublas::kSuccess) return;
  fail(status == cublas::kAllocationFailed ? ErrorCode::out_of_memory : ErrorCode::device_failure,
       "cuBLAS failed {}: status {}", doing, status);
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
    const int type = gemm.half_inputs ? cublas::kF16 : cublas::kF32;
    const float one = 1;
    const float zero = 0;
    check_cublas(api_.gemm(handle_.get(), cublas::kTransposed, cublas::kAsItIs, gemm.weight_rows,
                           gemm.x_rows, gemm.columns, &one, gemm.weights.address(work), type,
                           gemm.weights.pitch, gemm.weights.stride, gemm.x.address(work), type,
                           gemm.x.pitch, gemm.x.stride, &zero, gemm.output.address(work),
                           cublas::kF32, gemm.output.pitch, gemm.output.stride, gemm.count,
                           gemm.half_inputs ? cublas::kComputeF32 : cublas::kComputeStrictF32,
                           cublas::kDefaultAlgorithm),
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
