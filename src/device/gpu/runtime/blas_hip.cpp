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

int rocblas_type(Type type) {
  switch (type) {
    case Type::f16: return rocblas::kF16;
    case Type::bf16: return rocblas::kBf16;
    case Type::i8: return rocblas::kI8;
    case Type::i32: return rocblas::kI32;
    default: return rocblas::kF32;
  }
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
    const auto& [columns, count, workspace_offset, a, b, c] = gemm;
    const uint32_t one = one_for(gemm);
    const uint32_t zero = 0;
    // The library's matrices lie column by column.
    const int status = api_.gemm(
        handle_.get(), a.transposed ? rocblas::kAsItIs : rocblas::kTransposed,
        b.transposed ? rocblas::kTransposed : rocblas::kAsItIs, a.rows, b.rows, columns, &one,
        a.address(work), rocblas_type(a.type), a.pitch, a.stride, b.address(work),
        rocblas_type(b.type), b.pitch, b.stride, &zero, c.address(work), rocblas_type(c.type),
        c.pitch, c.stride, c.address(work), rocblas_type(c.type), c.pitch, c.stride, count,
        c.type == Type::i32 ? rocblas::kI32 : rocblas::kF32, rocblas::kStandardAlgorithm, 0, 0);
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
