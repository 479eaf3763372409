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
        store(call.output.row(m, matrix.i2, matrix.i3) + n * call.output.strides[0],
              static_cast<float>(dot(row, inputs[m])));
      }
    }
  });
}

}  // namespace outboard::cpu::reference
