// Each operation means the same to us as to ggml's CPU. The kernels have their own tests.
#include "ggml_plugin/operations_fixture.h"

namespace outboard::plugin {
namespace {

Build rope(int mode, int rotated, float extrapolation, bool divided) {
  return [=](ggml_context* c) {
    ggml_tensor* divisors = divided ? ggml_exp(c, tensor(c, {rotated / 2, 1, 1, 1})) : nullptr;
    return ggml_rope_ext(c, sample(c), ids(c, 4), divisors, rotated, mode, 512, 1000, 0.25F,
                         extrapolation, 1.2F, 32, 1);
  };
}

ggml_tensor* attention(ggml_context* c, float max_bias, float soft_cap) {
  const auto halves = [&](const Shape& shape) { return tensor(c, shape, GGML_TYPE_F16); };
  ggml_tensor* result =
      ggml_flash_attn_ext(c, tensor(c, {64, 3, 6, 1}), halves({64, 32, 2, 1}),
                          halves({64, 32, 2, 1}), halves({32, 64, 1, 1}), 0.5F, max_bias, soft_cap);
  ggml_flash_attn_ext_add_sinks(result, tensor(c, {6, 1, 1, 1}));
  return result;
}

TEST_F(Operations, UnaryFunctions) {
  for (const ggml_unary_op op :
       {GGML_UNARY_OP_ABS,         GGML_UNARY_OP_SGN,       GGML_UNARY_OP_NEG,
        GGML_UNARY_OP_STEP,        GGML_UNARY_OP_TANH,      GGML_UNARY_OP_ELU,
        GGML_UNARY_OP_RELU,        GGML_UNARY_OP_SIGMOID,   GGML_UNARY_OP_GELU,
        GGML_UNARY_OP_GELU_QUICK,  GGML_UNARY_OP_GELU_ERF,  GGML_UNARY_OP_SILU,
        GGML_UNARY_OP_EXP,         GGML_UNARY_OP_EXPM1,     GGML_UNARY_OP_SOFTPLUS,
        GGML_UNARY_OP_HARDSIGMOID, GGML_UNARY_OP_HARDSWISH, GGML_UNARY_OP_FLOOR,
        GGML_UNARY_OP_CEIL,        GGML_UNARY_OP_ROUND,     GGML_UNARY_OP_TRUNC}) {
    const bool tabled = op == GGML_UNARY_OP_GELU || op == GGML_UNARY_OP_GELU_QUICK;
    check(
        ggml_unary_op_name(op), [=](ggml_context* c) { return ggml_unary(c, sample(c), op); },
        tabled ? 1e-3 : 1e-5);
  }
  for (const auto function : {ggml_sqr, ggml_sqrt, ggml_log, ggml_sin, ggml_cos, ggml_dup}) {
    check("plain", [=](ggml_context* c) { return function(c, positive(c)); });
  }
}

TEST_F(Operations, Gates) {
  for (const ggml_glu_op op : {GGML_GLU_OP_REGLU, GGML_GLU_OP_GEGLU, GGML_GLU_OP_GEGLU_QUICK,
                               GGML_GLU_OP_GEGLU_ERF, GGML_GLU_OP_SWIGLU}) {
    const std::string name = ggml_glu_op_name(op);
    check(name, [=](ggml_context* c) { return ggml_glu_split(c, sample(c), sample(c), op); }, 1e-3);
    for (const bool swapped : {false, true}) {
      check(
          name + " of halves", [=](ggml_context* c) { return ggml_glu(c, sample(c), op, swapped); },
          1e-3);
    }
  }
}

TEST_F(Operations, Arithmetic) {
  for (const auto function : {ggml_add, ggml_sub, ggml_mul, ggml_div}) {
    check("binary", [=](ggml_context* c) {
      return function(c, sample(c), ggml_exp(c, tensor(c, {64, 1, 2, 1})));
    });
  }
  check("scale", [](ggml_context* c) { return ggml_scale_bias(c, sample(c), 3, -2); });
  check("clamp", [](ggml_context* c) { return ggml_clamp(c, sample(c), -0.25F, 0.5F); });
  check("norm", [](ggml_context* c) { return ggml_norm(c, positive(c), 0.1F); });
  check("rms_norm", [](ggml_context* c) { return ggml_rms_norm(c, positive(c), 0.1F); });
}

TEST_F(Operations, Moves) {
  check("cont",
        [](ggml_context* c) { return ggml_cont(c, ggml_permute(c, sample(c), 2, 0, 1, 3)); });
  check("get_rows", [](ggml_context* c) {
    return ggml_get_rows(c, tensor(c, {256, 8, 1, 1}, GGML_TYPE_Q6_K), ids(c, 3));
  });
}

TEST_F(Operations, WritesToEveryCacheType) {
  for (const ggml_type type :
       {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0,
        GGML_TYPE_Q4_1, GGML_TYPE_Q5_0, GGML_TYPE_Q5_1, GGML_TYPE_IQ4_NL}) {
    const std::string name = ggml_type_name(type);
    check("set_rows " + name, [=](ggml_context* c) {
      ggml_tensor* cache = tensor(c, {64, 8, 1, 1}, type);
      return ggml_cast(c, ggml_set_rows(c, cache, tensor(c, {64, 3, 1, 1}), ids(c, 3)),
                       GGML_TYPE_F32);
    });
    check("cpy " + name, [=](ggml_context* c) {
      return ggml_cast(c, ggml_cpy(c, sample(c), tensor(c, {64, 12, 1, 1}, type)), GGML_TYPE_F32);
    });
  }
}

TEST_F(Operations, Rope) {
  check("adjacent", rope(0, 64, 0, false));
  check("halves, in part", rope(GGML_ROPE_TYPE_NEOX, 32, 0, false));
  check("divisors", rope(0, 64, 0, true));
  check("YaRN", rope(GGML_ROPE_TYPE_NEOX, 64, 1, false));
  check("some YaRN, in part", rope(0, 48, 0.5F, true));
  check("backward", [](ggml_context* c) {
    return ggml_rope_ext_back(c, sample(c), ids(c, 4), nullptr, 64, 0, 512, 1000, 0.25F, 1, 1, 32,
                              1);
  });
  for (const int mode : {GGML_ROPE_TYPE_MROPE, GGML_ROPE_TYPE_IMROPE, GGML_ROPE_TYPE_VISION}) {
    check("mode " + std::to_string(mode), [=](ggml_context* c) {
      std::array sections{7, 4, 3, 2};
      return ggml_rope_multi(c, sample(c), ids(c, 16), nullptr, 32, sections.data(), mode, 512,
                             1000, 0.25F, 1, 1, 32, 1);
    });
  }
}

// ggml's CPU is no oracle here: 1.0.0 never returns from it.
TEST_F(Operations, ARopeThatTurnsNothingCopies) {
  EXPECT_EQ(run(rope(0, 0, 0, false), backend.get()),
            run([](ggml_context* c) { return ggml_dup(c, sample(c)); }, backend.get()));
}

TEST_F(Operations, ProductsAndAttention) {
  check(
      "shared batches",
      [](ggml_context* c) { return ggml_mul_mat(c, tensor(c, {64, 5, 2, 1}), sample(c)); }, 0.02);
  check("softmax", [](ggml_context* c) {
    ggml_tensor* result = ggml_soft_max_ext(c, sample(c), tensor(c, {64, 3, 2, 1}), 3, 8);
    ggml_soft_max_add_sinks(result, tensor(c, {4, 1, 1, 1}));
    return result;
  });
  check("attention", [](ggml_context* c) { return attention(c, 0, 0); }, kHalves);
  check("ALiBi and soft cap", [](ggml_context* c) { return attention(c, 8, 2); }, kHalves);
}

TEST_F(Operations, WhatIsNotUnderstoodIsRefused) {
  ggml_context* c = context.get();
  ggml_tensor* unknown_type = tensor(c, {256, 4, 1, 1}, GGML_TYPE_Q8_K);
  EXPECT_FALSE(supports(ggml_mul_mat(c, unknown_type, floats(256))));
  EXPECT_TRUE(supports(ggml_view_1d(c, unknown_type, 256, 0)));
  EXPECT_FALSE(supports(ggml_silu_back(c, sample(c), sample(c))));
  std::array sections{8, 8, 8, 8};
  EXPECT_FALSE(supports(ggml_rope_multi(c, sample(c), ids(c, 16), nullptr, 64, sections.data(),
                                        GGML_ROPE_TYPE_MROPE | 64, 0, 1e4F, 1, 0, 1, 32, 1)));
  EXPECT_FALSE(supports(ggml_sum(c, ggml_transpose(c, sample(c)))));
  EXPECT_FALSE(supports(ggml_set_1d(c, floats(8), floats(4), 5 * sizeof(float))));

  ggml_tensor* node = attention(c, 0, 0);
  ASSERT_TRUE(supports(node));
  node->op_params[15] = 1;
  EXPECT_FALSE(supports(node));
  node->op_params[15] = 0;
  node->src[5] = ids(c, 1);
  EXPECT_FALSE(supports(node));
}

TEST_F(Operations, ARefusalIsLoggedOnce) {
  testing::internal::CaptureStderr();
  for (int i = 0; i < 3; ++i) supports(refused_copy(context.get(), floats(4)));
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_NE(log.find("MAP_CUSTOM1 of f32"), std::string::npos);
  EXPECT_EQ(log.find("MAP_CUSTOM1"), log.rfind("MAP_CUSTOM1"));
}

}  // namespace
}  // namespace outboard::plugin
