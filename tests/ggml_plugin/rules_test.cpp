// ggml's operations that become other operations of ours, or several.
#include "ggml_plugin/operations_fixture.h"

namespace outboard::plugin {
namespace {

ggml_tensor* as_floats(ggml_context* c, ggml_tensor* whole) {
  return ggml_cast(c, whole, GGML_TYPE_F32);
}
ggml_tensor* picture(ggml_context* c) { return tensor(c, {11, 9, 3, 2}); }
ggml_tensor* square(ggml_context* c) { return tensor(c, {9, 9, 2, 1}); }
// Two sequences of three tokens, for two heads of 64.
ggml_tensor* rwkv_vectors(ggml_context* c) { return ggml_scale(c, tensor(c, {64, 2, 6, 1}), 0.3F); }
ggml_tensor* rwkv_states(ggml_context* c) { return tensor(c, {8192, 2, 1, 1}); }

TEST_F(Operations, Rearrangements) {
  for (int axis = 0; axis < kRank; ++axis)
    check("concat", [=](ggml_context* c) { return ggml_concat(c, sample(c), sample(c), axis); });
  for (const ggml_tri_type kind : {GGML_TRI_TYPE_UPPER_DIAG, GGML_TRI_TYPE_UPPER,
                                   GGML_TRI_TYPE_LOWER_DIAG, GGML_TRI_TYPE_LOWER})
    check("tri", [=](ggml_context* c) { return ggml_tri(c, square(c), kind); });
  for (const auto change : {ggml_set, ggml_set_inplace, ggml_acc, ggml_acc_inplace}) {
    check("part", [=](ggml_context* c) {
      return change(c, sample(c), tensor(c, {5, 2, 3, 1}), 256, 768, 3072, 264);
    });
  }
  check("repeat", [](ggml_context* c) { return ggml_repeat_4d(c, picture(c), 22, 9, 9, 4); });
  check("roll", [](ggml_context* c) { return ggml_roll(c, picture(c), 3, -2, 1, -1); });
  check("pad", [](ggml_context* c) { return ggml_pad_ext(c, picture(c), 1, 2, 3, 0, 0, 1, 1, 0); });
  check("circular", [](ggml_context* c) {
    return ggml_pad_ext_circular(c, picture(c), 1, 2, 3, 0, 0, 1, 1, 0);
  });
  check("reflect", [](ggml_context* c) { return ggml_pad_reflect_1d(c, picture(c), 4, 2); });
  check("diag", [](ggml_context* c) { return ggml_diag(c, tensor(c, {7, 1, 3, 1})); });
  check("fill", [](ggml_context* c) { return ggml_fill(c, sample(c), 3); });
  check("arange", [](ggml_context* c) { return ggml_arange(c, -2, 9, 0.5F); });
}

TEST_F(Operations, ComposedFunctions) {
  check("leaky", [](ggml_context* c) { return ggml_leaky_relu(c, sample(c), 0.1F, false); });
  check("steep", [](ggml_context* c) { return ggml_leaky_relu(c, sample(c), 3, true); });
  check("xielu",
        [](ggml_context* c) { return ggml_xielu(c, sample(c), 0.8F, -0.3F, 0.5F, -0.1F); });
  check("gpt-oss",
        [](ggml_context* c) { return ggml_swiglu_oai(c, sample(c), sample(c), 1.7F, 0.6F); });
  check("times", [](ggml_context* c) {
    return ggml_timestep_embedding(c, tensor(c, {3, 1, 1, 1}), 9, 1000);
  });
  check("groups",
        [](ggml_context* c) { return ggml_group_norm(c, tensor(c, {4, 3, 7, 2}), 3, 0.1F); });
  check("l2", [](ggml_context* c) { return ggml_l2_norm(c, sample(c), 5.6F); });
}

TEST_F(Operations, SumsAndSorts) {
  for (const auto function : {ggml_sum, ggml_sum_rows, ggml_mean, ggml_cumsum})
    check("sum", [=](ggml_context* c) { return function(c, sample(c)); });
  for (const ggml_sort_order order : {GGML_SORT_ORDER_ASC, GGML_SORT_ORDER_DESC})
    check("sort", [=](ggml_context* c) { return as_floats(c, ggml_argsort(c, square(c), order)); });
  check("top, in any order", [](ggml_context* c) {
    return ggml_sum_rows(c, as_floats(c, ggml_top_k(c, square(c), 4)));
  });
  check("argmax",
        [](ggml_context* c) { return as_floats(c, ggml_argmax(c, tensor(c, {9, 5, 1, 1}))); });
}

TEST_F(Operations, ExpertsAndSystems) {
  check("experts", [](ggml_context* c) {
    return ggml_mul_mat_id(c, tensor(c, {64, 5, 14, 1}), sample(c),
                           ggml_reshape_2d(c, ids(c, 12), 3, 4));
  });
  check("their biases", [](ggml_context* c) {
    return ggml_add_id(c, sample(c), tensor(c, {64, 14, 1, 1}),
                       ggml_reshape_2d(c, ids(c, 12), 3, 4));
  });
  check("outer",
        [](ggml_context* c) { return ggml_out_prod(c, tensor(c, {7, 3, 2, 1}), sample(c)); });
  check("solve", [](ggml_context* c) {
    return ggml_solve_tri(c, ggml_scale_bias(c, square(c), 0.2F, 1), tensor(c, {5, 9, 2, 1}), true,
                          true, false);
  });
}

TEST_F(Operations, Windows) {
  check("im2col", [](ggml_context* c) {
    return ggml_im2col(c, tensor(c, {3, 2, 3, 1}), picture(c), 2, 1, 1, 3, 1, 2, true,
                       GGML_TYPE_F32);
  });
  check("of sounds", [](ggml_context* c) {
    return ggml_im2col(c, tensor(c, {3, 9, 1, 1}), square(c), 2, 0, 1, 0, 1, 0, false,
                       GGML_TYPE_F32);
  });
  check("of volumes", [](ggml_context* c) {
    return ggml_im2col_3d(c, tensor(c, {3, 2, 2, 2}), picture(c), 2, 2, 1, 1, 1, 3, 0, 1, 2, 1,
                          GGML_TYPE_F32);
  });
  check("conv", [](ggml_context* c) {
    return ggml_conv_2d_direct(c, tensor(c, {3, 2, 3, 5}), picture(c), 2, 1, 1, 3, 1, 2);
  });
  check("conv 3d", [](ggml_context* c) {
    return ggml_conv_3d_direct(c, tensor(c, {3, 2, 2, 6}), tensor(c, {7, 5, 3, 4}), 2, 1, 1, 1, 3,
                               0, 1, 2, 1, 2, 2, 3);
  });
  check("depthwise", [](ggml_context* c) {
    return ggml_conv_2d_dw_direct(c, tensor(c, {3, 2, 1, 3}), picture(c), 2, 1, 1, 3, 1, 2);
  });
  check("over time",
        [](ggml_context* c) { return ggml_ssm_conv(c, square(c), tensor(c, {4, 9, 1, 1})); });
  check("transposed", [](ggml_context* c) {
    return ggml_conv_transpose_1d(c, tensor(c, {4, 2, 3, 1}), tensor(c, {9, 3, 1, 1}), 3, 0, 1);
  });
  for (const ggml_op_pool kind : {GGML_OP_POOL_MAX, GGML_OP_POOL_AVG}) {
    check("pool",
          [=](ggml_context* c) { return ggml_pool_2d(c, picture(c), kind, 3, 2, 2, 1, 1, 0); });
    check("pool 1d", [=](ggml_context* c) { return ggml_pool_1d(c, picture(c), kind, 3, 2, 1); });
  }
  constexpr uint32_t kLinear = GGML_SCALE_MODE_BILINEAR;
  for (const uint32_t mode :
       {uint32_t{GGML_SCALE_MODE_NEAREST}, kLinear, uint32_t{GGML_SCALE_MODE_BICUBIC},
        kLinear | GGML_SCALE_FLAG_ALIGN_CORNERS, kLinear | GGML_SCALE_FLAG_ANTIALIAS}) {
    check("resize",
          [=](ggml_context* c) { return ggml_interpolate(c, picture(c), 25, 4, 3, 2, mode); });
  }
}

TEST_F(Operations, Recurrences) {
  check("rwkv6", [](ggml_context* c) {
    return ggml_rwkv_wkv6(c, rwkv_vectors(c), rwkv_vectors(c), rwkv_vectors(c),
                          tensor(c, {64, 2, 1, 1}), rwkv_vectors(c), rwkv_states(c));
  });
  check("gla", [](ggml_context* c) {
    return ggml_gated_linear_attn(c, rwkv_vectors(c), rwkv_vectors(c), rwkv_vectors(c),
                                  rwkv_vectors(c), rwkv_states(c), 0.5F);
  });
  check("rwkv7", [](ggml_context* c) {
    return ggml_rwkv_wkv7(c, rwkv_vectors(c), rwkv_vectors(c), rwkv_vectors(c), rwkv_vectors(c),
                          rwkv_vectors(c), rwkv_vectors(c), rwkv_states(c));
  });
}

// The arguments of these differ from one ggml to the next. The templates let unused forms be.
ggml_tensor* selective_scan(auto* c, auto... sources) {
  if constexpr (requires { ggml_ssm_scan(c, sources...); }) {
    return ggml_ssm_scan(c, sources...);
  } else {
    return ggml_ssm_scan(c, sources..., 1);
  }
}

ggml_tensor* delta_rule(auto* c, int64_t snapshots, auto... sources) {
  if constexpr (requires { ggml_gated_delta_net(c, sources..., sample(c)); }) {
    return ggml_gated_delta_net(c, sources..., tensor(c, {1024, snapshots, 2, 1}));
  } else {
    return ggml_gated_delta_net(c, sources..., tensor(c, {16, 16, 4, 2}), snapshots);
  }
}

TEST_F(Operations, MambaAndTheDeltaRule) {
  for (const int64_t decays : {1, 16}) {
    const auto keys = [](ggml_context* c) { return ggml_scale(c, tensor(c, {16, 2, 3, 2}), 0.3F); };
    check("mamba", [=](ggml_context* c) {
      return selective_scan(c, tensor(c, {16, 5, 4, 4}), tensor(c, {5, 4, 3, 2}),
                            tensor(c, {4, 3, 2, 1}), tensor(c, {decays, 4, 1, 1}), keys(c), keys(c),
                            ids(c, 2));
    });
    for (const int64_t snapshots : {1, 3}) {
      check("delta", [=](ggml_context* c) {
        return delta_rule(c, snapshots, keys(c), keys(c), tensor(c, {16, 4, 3, 2}),
                          tensor(c, {decays, 4, 3, 2}), tensor(c, {1, 4, 3, 2}));
      });
    }
  }
}

}  // namespace
}  // namespace outboard::plugin
