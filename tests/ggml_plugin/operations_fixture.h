// Runs a small ggml graph on ggml's CPU and on our device, and compares the results.
#pragma once

#include <functional>
#include <numeric>

#include "ggml_plugin/fixture.h"

namespace outboard::plugin {

using Build = std::function<ggml_tensor*(ggml_context*)>;

inline ggml_tensor* tensor(ggml_context* c, const Shape& shape, ggml_type type = GGML_TYPE_F32) {
  return ggml_new_tensor(c, type, kRank, shape.data());
}
inline ggml_tensor* sample(ggml_context* c) { return tensor(c, {64, 3, 4, 1}); }
inline ggml_tensor* positive(ggml_context* c) { return ggml_exp(c, sample(c)); }
inline ggml_tensor* ids(ggml_context* c, int64_t count) {
  return tensor(c, {count, 1, 1, 1}, GGML_TYPE_I32);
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

}  // namespace outboard::plugin
