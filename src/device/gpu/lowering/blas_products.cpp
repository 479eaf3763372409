// Products of plain tensors, as calls to the vendor's library; and all products of i8.
#include "device/gpu/kernels/half_rows.h"
#include "device/gpu/kernels/matmul_bytes.h"
#include "device/gpu/lowering/families.h"
#include "device/gpu/lowering/lowering.h"

namespace outboard::gpu {
namespace {

constexpr int64_t kLeastRows = 16;

int64_t element_bytes(const Layout& layout) { return type_info(layout.type).block_bytes; }

bool has_blas_rows(const Layout& matrices) {
  return matrices.has_dense_rows() &&
         (matrices.shape[1] == 1 ||
          (matrices.strides[1] >= matrices.row_bytes() && matrices.strides[1] <= INT32_MAX));
}

bool is_blas_matrix(const Layout& matrices) {
  return has_blas_rows(matrices) || has_blas_rows(transposed(matrices));
}

// The library multiplies i8 quickly only along aligned rows.
bool needs_byte_rows(const Tensor& matrices) {
  return !has_byte_rows(matrices) || !has_blas_rows(matrices);
}

struct Product {
  Stored weights;
  Stored x;
  Stored output;

  // One matrix of weights takes evenly spaced rows of x all at once, whatever their batches.
  void join_batches() {
    const std::optional<int64_t> x_pitch = even_pitch(x);
    const std::optional<int64_t> output_pitch = even_pitch(output);
    if (weights.rows() != weights.shape[1] || !x_pitch || !output_pitch) return;
    Product joined = *this;
    joined.x.shape = {x.columns(), x.rows(), 1, 1};
    joined.x.strides[1] = *x_pitch;
    joined.output.shape = {output.columns(), output.rows(), 1, 1};
    joined.output.strides[1] = *output_pitch;
    if (has_blas_rows(joined.x) && has_blas_rows(joined.output)) *this = joined;
  }
};

Product product_of(const Call& call) { return {{call.inputs[0]}, {call.inputs[1]}, {call.output}}; }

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
Gemm::Matrices matrices_of(const Stored& tensor, int64_t i2, int64_t i3, int64_t step) {
  const int64_t bytes = element_bytes(tensor);
  const bool across = !has_blas_rows(tensor);
  const Stored lying = across ? transposed(tensor) : tensor;
  return {
      .base = tensor.data,
      .offset = static_cast<int64_t>(tensor.work_offset) + tensor.row_offset(0, i2, i3),
      .type = tensor.type,
      .transposed = across,
      .rows = static_cast<int>(tensor.shape[1]),
      .pitch = static_cast<int>(lying.shape[1] == 1 ? lying.columns() : lying.strides[1] / bytes),
      .stride = tensor.shape[2] == 1 ? 0 : step * tensor.strides[2] / bytes};
}

void add_gemms(Launches& launches, Product product) {
  product.join_batches();
  const auto& [weights, x, output] = product;
  const Batching batching(weights, x);
  const bool shares = batching.shares_weights();
  Gemm gemm{.columns = static_cast<int>(x.columns()),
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
      gemm.output = matrices_of(output, first, i3, step);
      // The transpose of a product is the product the other way round.
      if (std::exchange(gemm.output.transposed, false)) std::swap(gemm.weights, gemm.x);
      gemms.push_back(gemm);
    }
  }
  launches.add("matmul_blas", std::move(gemms));
}

// f16 weights with activations of another type, which are narrowed first.
bool narrows_x(const Product& product) {
  return product.weights.type == Type::f16 && product.x.type != Type::f16 &&
         product.output.type == Type::f32 && has_blas_rows(product.output);
}

bool has_blas_forms(const Product& product) {
  const auto& [weights, x, output] = product;
  if (weights.type == Type::i8) {
    return has_blas_rows(output) && output.has_aligned_rows(16) && output.columns() % 4 == 0 &&
           std::min(output.columns(), x.shape[1]) > kLeastRows;
  }
  const bool alike = x.type == weights.type && (output.type == x.type || output.type == Type::f32);
  return is_blas_matrix(weights) && is_blas_matrix(output) &&
         (narrows_x(product) || (alike && is_blas_matrix(x)));
}

// Less would not repay loading the library, or the cost of a call to it. Outboard's own kernels
// hold out longest on dense rows with f32 results, which is what language models ask for.
bool is_worth_a_call(const Product& product) {
  const auto& [weights, x, output] = product;
  const bool own_kernels_suit = output.type == Type::f32 && weights.has_dense_rows();
  const double least_flops = own_kernels_suit ? 1e9 : 1e7;
  const double flops =
      2 * static_cast<double>(output.elements()) * static_cast<double>(x.columns());
  const auto calls = static_cast<double>(Batching(weights, x).calls() * x.shape[3]);
  return flops >= least_flops && flops / calls >= least_flops / 10 &&
         std::min(output.columns(), own_kernels_suit ? x.shape[1] : x.columns()) >= kLeastRows;
}

}  // namespace

bool suits_blas(const BoundStep& step) {
  const Call& call = step.branches[0][0];
  if (step.pattern != kUnfused || call.op != Op::matmul || call.inputs[0].packed) return false;
  Product product = product_of(call);
  product.join_batches();
  return has_blas_forms(product) && is_worth_a_call(product);
}

void lower_blas_product(const BoundStep& step, Launches& launches) {
  Product product = product_of(step.branches[0][0]);
  if (product.weights.type == Type::i8) return lower_byte_product(step, launches);
  if (!narrows_x(product)) return add_gemms(launches, product);
  const HalfRows rows = add_half_rows(launches, product.x);
  product.x = {{rows.layout}, rows.values_offset};
  add_gemms(launches, product);
  add_row_scaling(launches, rows, product.output);
}

void lower_byte_product(const BoundStep& step, Launches& launches) {
  Product product = product_of(step.branches[0][0]);
  for (Stored* input : {&product.weights, &product.x}) {
    if (needs_byte_rows(*input)) *input = add_byte_rows(launches, *input);
  }
  if (launches.capabilities().blas && suits_blas(step)) {
    add_gemms(launches, product);
  } else {
    add_byte_product(launches, product.weights, product.x, product.output);
  }
}

}  // namespace outboard::gpu
