// Large products of plain f32 or f16 tensors, as calls to the vendor's library.
#include "device/gpu/kernels/half_rows.h"
#include "device/gpu/lowering/families.h"
#include "device/gpu/lowering/lowering.h"

namespace outboard::gpu {
namespace {

// Less would not repay loading the library, or the cost of a call to it.
constexpr double kLeastFlops = 1e9;
constexpr double kLeastFlopsPerCall = 1e8;
constexpr int64_t kLeastRows = 16;

int64_t element_bytes(const Layout& layout) { return layout.type == Type::f16 ? 2 : 4; }

bool is_blas_matrix(const Tensor& tensor, Type type) {
  return tensor.type == type && tensor.has_aligned_rows(element_bytes(tensor)) &&
         tensor.shape[1] >= kLeastRows && tensor.strides[1] >= tensor.row_bytes() &&
         tensor.strides[1] <= INT32_MAX;
}

// Along dimension 2, each matrix of weights has several users in x. A batch has one stride for each
// operand, so it takes either all users of one matrix, or one user of every matrix.
struct Batching {
  int64_t matrices;
  int64_t users;

  Batching(const Layout& weights, const Layout& x)
      : matrices(weights.shape[2]), users(x.shape[2] / weights.shape[2]) {}
  bool shares_weights() const { return users > matrices; }
  int64_t calls() const { return std::min(matrices, users); }
  int64_t count() const { return std::max(matrices, users); }
};

// Every `step`th matrix, from the one at (i2, i3).
Gemm::Matrices matrices_of(const Tensor& tensor, int64_t i2, int64_t i3, int64_t step) {
  const int64_t bytes = element_bytes(tensor);
  return {tensor.data, tensor.row_offset(0, i2, i3), static_cast<int>(tensor.strides[1] / bytes),
          tensor.shape[2] == 1 ? 0 : step * tensor.strides[2] / bytes};
}

// An `x` without data lies at `x_offset` in Context::work.
void add_gemms(Launches& launches, const Tensor& weights, const Tensor& x, uint64_t x_offset,
               const Tensor& output) {
  const Batching batching(weights, x);
  const bool shares = batching.shares_weights();
  Gemm gemm{.half_inputs = weights.type == Type::f16,
            .columns = static_cast<int>(x.columns()),
            .weight_rows = static_cast<int>(weights.shape[1]),
            .x_rows = static_cast<int>(x.shape[1]),
            .count = static_cast<int>(batching.count()),
            .workspace_offset = launches.take_work(Gemm::kWorkspaceBytes)};
  std::vector<Gemm> gemms;
  for (int64_t i3 = 0; i3 < x.shape[3]; ++i3) {
    for (int64_t call = 0; call < batching.calls(); ++call) {
      const int64_t first = shares ? call * batching.users : call;
      const int64_t step = shares ? 1 : batching.users;
      gemm.weights = matrices_of(weights, first / batching.users,
                                 i3 / (x.shape[3] / weights.shape[3]), shares ? 0 : 1);
      gemm.x = matrices_of(x, first, i3, step);
      gemm.x.offset += static_cast<int64_t>(x_offset);
      gemm.output = matrices_of(output, first, i3, step);
      gemms.push_back(gemm);
    }
  }
  launches.add("matmul_blas", std::move(gemms));
}

}  // namespace

bool suits_blas(const BoundStep& step) {
  const Call& call = step.branches[0][0];
  if (step.pattern != kUnfused || call.op != Op::matmul || call.inputs[0].packed) return false;
  const Tensor& weights = call.inputs[0];
  const Tensor& x = call.inputs[1];
  const double flops =
      2 * static_cast<double>(call.output.elements()) * static_cast<double>(x.columns());
  if (flops < kLeastFlops || !is_blas_matrix(call.output, Type::f32)) return false;
  const auto calls = static_cast<double>(Batching(weights, x).calls() * x.shape[3]);
  if (flops / calls < kLeastFlopsPerCall) return false;
  return (is_blas_matrix(weights, Type::f16) && is_float(x.type)) ||
         (is_blas_matrix(weights, Type::f32) && is_blas_matrix(x, Type::f32));
}

void lower_blas_product(const BoundStep& step, Launches& launches) {
  const Call& call = step.branches[0][0];
  if (call.inputs[0].type == Type::f32) {
    add_gemms(launches, call.inputs[0], call.inputs[1], 0, call.output);
    return;
  }
  const HalfRows rows = add_half_rows(launches, call.inputs[1]);
  add_gemms(launches, call.inputs[0], {rows.layout}, rows.values_offset, call.output);
  add_row_scaling(launches, rows, call.output);
}

}  // namespace outboard::gpu
