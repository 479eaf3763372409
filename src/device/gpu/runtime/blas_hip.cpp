#include <hip/hip_version.h>

#include <cstdlib>
#include <filesystem>

#include "device/gpu/runtime/blas.h"
#include "device/gpu/runtime/rocblas_api.h"

namespace outboard::gpu {
namespace {

void check_rocblas(int status, const char* doing) {
  if (status == rocblas::kSuccess || status == rocblas::kSlowSuccess) return;
  fail(status == rocblas::kMemoryError ? ErrorCode::out_of_memory : ErrorCode::device_failure,
       "rocBLAS failed {}: status {}", doing, status);
}

class Rocblas final : public Blas {
 public:
  explicit Rocblas(const rocblas::Functions& api) : api_(api), handle_(nullptr, api.destroy) {
    void* handle = nullptr;
    check_rocblas(api_.create(&handle), "to start");
    handle_.reset(handle);
    check_rocblas(api_.set_atomics_mode(handle, rocblas::kNoAtomics), "to start");
  }

  void multiply(const Gemm& gemm, std::byte* work, hipStream_t stream) override {
    check_rocblas(
        api_.set_workspace(handle_.get(), work + gemm.workspace_offset, Gemm::kWorkspaceBytes),
        "to take its workspace");
    check_rocblas(api_.set_stream(handle_.get(), stream), "to take a stream");
    const int type = gemm.half_inputs ? rocblas::kF16 : rocblas::kF32;
    const float one = 1;
    const float zero = 0;
    const Gemm::Matrices& output = gemm.output;
    const int status =
        api_.gemm(handle_.get(), rocblas::kTransposed, rocblas::kAsItIs, gemm.weight_rows,
                  gemm.x_rows, gemm.columns, &one, gemm.weights.address(work), type,
                  gemm.weights.pitch, gemm.weights.stride, gemm.x.address(work), type, gemm.x.pitch,
                  gemm.x.stride, &zero, output.address(work), rocblas::kF32, output.pitch,
                  output.stride, output.address(work), rocblas::kF32, output.pitch, output.stride,
                  gemm.count, rocblas::kF32, rocblas::kStandardAlgorithm, 0, 0);
    api_.set_stream(handle_.get(), nullptr);  // The handle outlives the stream.
    check_rocblas(status, "to multiply");
  }

 private:
  rocblas::Functions api_;
  std::unique_ptr<void, int (*)(void*)> handle_;
};

// Only a rocBLAS on the same HIP runtime as this module understands its streams.
void* open_rocblas() {
  const std::vector<int> versions =
      HIP_VERSION_MAJOR >= 6 ? std::vector{HIP_VERSION_MAJOR - 2} : std::vector{3, 0};
  for (const int version : versions) {
    const std::string name = fmt::format("librocblas.so.{}", version);
    if (void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  }
  fail(ErrorCode::unsupported, "{}", dlerror());
}

// rocBLAS ends the process on a card that it has no kernels for, and many consumer cards are such.
void require_kernels(const void* function, const std::string& target) {
  namespace fs = std::filesystem;
  Dl_info library{};
  if (dladdr(function, &library) == 0) fail(ErrorCode::unsupported, "rocBLAS has no folder");
  const char* chosen = std::getenv("ROCBLAS_TENSILE_LIBPATH");
  const fs::path folder =
      chosen != nullptr ? chosen : fs::path(library.dli_fname).parent_path() / "rocblas";
  std::error_code error;
  for (fs::recursive_directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    const std::string name = file->path().filename();
    if (name.starts_with("TensileLibrary") && name.find(target) != std::string::npos) return;
  }
  fail(ErrorCode::unsupported, "rocBLAS has no kernels for {} in {}", target, folder.string());
}

}  // namespace

std::unique_ptr<Blas> load_blas(const hipDeviceProp_t& properties) {
  void* library = open_rocblas();
  rocblas::Functions api{};
  find_function(library, "rocblas_create_handle", api.create);
  find_function(library, "rocblas_destroy_handle", api.destroy);
  find_function(library, "rocblas_set_atomics_mode", api.set_atomics_mode);
  find_function(library, "rocblas_set_stream", api.set_stream);
  find_function(library, "rocblas_set_workspace", api.set_workspace);
  find_function(library, "rocblas_gemm_strided_batched_ex", api.gemm);
  require_kernels(reinterpret_cast<const void*>(api.gemm), hip_target(properties));
  return std::make_unique<Rocblas>(api);
}

}  // namespace outboard::gpu
