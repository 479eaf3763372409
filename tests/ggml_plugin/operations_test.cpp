// Each operation means the same to us as to ggml's CPU. The kernels have their own tests.
#include <functional>
#include <numeric>

#include "ggml_plugin/fixture.h"

namespace outboard::plugin {
namespace {

using Build = std::function<ggml_tensor*(ggml_context*)>;

ggml_tensor* tensor(ggml_context* c, const Shape& shape, ggml_type type = GGML_TYPE_F32) {
  return ggml_new_tensor(c, type, kRank, shape.data());
}
ggml_tensor* sample(ggml_context* c) { return tensor(c, {64, 3, 4, 1}); }
ggml_tensor* positive(ggml_context* c) { return ggml_exp(c, sample(c)); }
ggml_tensor* ids(ggml_context* c, int64_t count) {
  return tensor(c, {count, 1, 1, 1}, GGML_TYPE_I32);
}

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

class Operations : public PluginTest {
 protected:
  static std::vector<float> run(const Build& build, ggml_backend_t where) {
    const ggml_context_ptr own = new_context();
    ggml_tensor* result = build(own.get());
    ggml_cgraph* graph = graph_of(own.get(), result);
    for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) {
      EXPECT_TRUE(ggml_backend_supports_op(where, ggml_graph_node(graph, i)));
    }
    const ggml_backend_buffer_ptr buffer(ggml_backend_alloc_ctx_tensors(own.get(), where));
    int seed = 0;
    for (ggml_tensor* leaf = ggml_get_first_tensor(own.get()); leaf != nullptr;
         leaf = ggml_get_next_tensor(own.get(), leaf)) {
      if (leaf->op != GGML_OP_NONE) continue;
      if (leaf->type == GGML_TYPE_I32) {
        std::vector<int32_t> descending(ggml_nelements(leaf));
        std::iota(descending.rbegin(), descending.rend(), 2);
        ggml_backend_tensor_set(leaf, descending.data(), 0, ggml_nbytes(leaf));
      } else {
        ggml_backend_tensor_set(leaf, sample_bytes(leaf, ++seed).data(), 0, ggml_nbytes(leaf));
      }
    }
    EXPECT_EQ(ggml_backend_graph_compute(where, graph), GGML_STATUS_SUCCESS);
    return get_floats(result);
  }

  void check(const std::string& name, const Build& build, double tolerance = 1e-4) const {
    SCOPED_TRACE(name);
    const std::vector<float> expected = run(build, cpu.get());
    const std::vector<float> actual = run(build, backend.get());
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      ASSERT_NEAR(actual[i], expected[i], tolerance) << "element " << i;
    }
  }

  bool supports(const ggml_tensor* node) { return ggml_backend_dev_supports_op(device(), node); }

  // ggml looks GELU up in a table of halves, and its attention sums in halves.
  static constexpr double kHalves = 5e-3;
  ggml_backend_ptr cpu = open_ggml_cpu();
};

TEST_F(Operations, UnaryFunctions) {
  for (const ggml_unary_op op :
       {GGML_UNARY_OP_ABS, GGML_UNARY_OP_SGN, GGML_UNARY_OP_NEG, GGML_UNARY_OP_STEP,
        GGML_UNARY_OP_TANH, GGML_UNARY_OP_ELU, GGML_UNARY_OP_RELU, GGML_UNARY_OP_SIGMOID,
        GGML_UNARY_OP_GELU, GGML_UNARY_OP_GELU_QUICK, GGML_UNARY_OP_GELU_ERF, GGML_UNARY_OP_SILU,
        GGML_UNARY_OP_EXP}) {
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
  EXPECT_FALSE(supports(ggml_argsort(c, sample(c), GGML_SORT_ORDER_ASC)));
  EXPECT_FALSE(supports(ggml_hardswish(c, sample(c))));
  EXPECT_FALSE(supports(ggml_swiglu_oai(c, sample(c), sample(c), 1.7F, 7)));
  std::array sections{8, 8, 8, 8};
  EXPECT_FALSE(supports(ggml_rope_multi(c, sample(c), ids(c, 16), nullptr, 64, sections.data(),
                                        GGML_ROPE_TYPE_MROPE, 0, 1e4F, 1, 0, 1, 32, 1)));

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
  for (int i = 0; i < 3; ++i) supports(ggml_hardswish(context.get(), floats(4)));
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_NE(log.find("HARDSWISH of f32"), std::string::npos);
  EXPECT_EQ(log.find("HARDSWISH"), log.rfind("HARDSWISH"));
}

}  // namespace
}  // namespace outboard::plugin
