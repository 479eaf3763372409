// Sums, sorts and other work along rows of any length.
#pragma once

#include "device/gpu/kernels/launch.h"
#include "graph/op.h"
#include "tensor/tensor.h"

namespace outboard::gpu {

void add_reduction(Launches& launches, const Tensor& input, const Tensor& output,
                   Reduction reduction);
void add_running_sum(Launches& launches, const Tensor& input, const Tensor& output);
void add_l2_norm(Launches& launches, const Tensor& input, const Tensor& output, float epsilon);
void add_triangular_solve(Launches& launches, const Tensor& a, const Tensor& b, const Tensor& x);
/// The output's rows may be shorter than the input's.
void add_argsort(Launches& launches, const Tensor& input, const Tensor& output, Order order);

}  // namespace outboard::gpu
