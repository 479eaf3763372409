#include "device/cpu/reference/kernels.h"

namespace outboard::cpu::reference {

void matmul(const Call& call) {
  const Tensor& weights = call.inputs[0];
  const Tensor& x = call.inputs[1];
  for_each_matrix(x, [&](RowIndex matrix) {
    const Matrix inputs = read_matrix(x, matrix);
    for (int64_t n = 0; n < weights.shape[1]; ++n) {
      const std::vector<float> row = read_row(weights, shared_row(weights, n, x, matrix));
      for (int64_t m = 0; m < x.shape[1]; ++m) {
        const Index at{n, m, matrix.i2, matrix.i3};
        const double sum = dot(row, inputs[m]);
        if (call.output.type == Type::i32) {
          store(address_of(call.output, at), static_cast<int32_t>(sum));
        } else {
          set_element(call.output, at, sum);
        }
      }
    }
  });
}

bool matmul_experts(const Call& call) {
  const Tensor& weights = call.inputs[0];
  bool in_range = true;
  for_each_row(call.output, [&](RowIndex at) {
    std::vector<float> products(weights.shape[1]);
    if (const auto expert = expert_of(call.inputs[2], at, weights.shape[2], in_range)) {
      const std::vector<float> x = read_row(call.inputs[1], at);
      for (int64_t n = 0; n < weights.shape[1]; ++n)
        products[n] = static_cast<float>(dot(read_row(weights, {n, *expert, 0}), x));
    }
    write_row(call.output, at, products);
  });
  return in_range;
}

void solve_triangular(const Call& call) {
  const Tensor& a = call.inputs[0];
  set_elements(call.output, [&](const Index& at) {
    const auto [column, row, i2, i3] = at;
    double rest = element(call.inputs[1], at);
    for (int64_t solved = 0; solved < row; ++solved)
      rest -= element(a, {solved, row, i2, i3}) * element(call.output, {column, solved, i2, i3});
    return rest / element(a, {row, row, i2, i3});
  });
}

}  // namespace outboard::cpu::reference
