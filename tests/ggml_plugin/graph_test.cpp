// What becomes of whole graphs: temporaries, and the reuse of plans.
#include <algorithm>

#include "ggml_plugin/fixture.h"

namespace outboard::plugin {
namespace {

using Floats = std::vector<float>;

class Graphs : public PluginTest {
 protected:
  Graphs() {
    allocate();
    set_floats(x, {1, 2, 3, 4});
  }

  /// Runs the graph as llama.cpp does, with ggml's scheduler placing the results.
  void schedule(ggml_cgraph* graph) {
    ggml_backend_sched_reset(scheduler.get());
    ASSERT_EQ(ggml_backend_sched_graph_compute(scheduler.get(), graph), GGML_STATUS_SUCCESS);
  }

  std::vector<Storage> result_storage() const {
    std::vector<Storage> storage;
    storage.reserve(seen.last_graph.nodes.size());
    for (const Node& node : seen.last_graph.nodes) {
      storage.push_back(seen.last_graph.output(node).storage);
    }
    return storage;
  }

  ggml_context* c = context.get();
  ggml_tensor* x = floats(4);
  ggml_backend_ptr cpu = open_ggml_cpu();
  std::array<ggml_backend_t, 2> backends{backend.get(), cpu.get()};
  ggml_backend_sched_ptr scheduler{
      ggml_backend_sched_new(backends.data(), nullptr, 2, 256, false, false)};
};

TEST_F(Graphs, ResultsThatAreOverwrittenBecomeTemporariesOfTheirOwn) {
  ggml_tensor* result = ggml_neg(c, ggml_sqr(c, ggml_scale(c, x, 2)));
  schedule(graph_of(c, result));
  EXPECT_EQ(get_floats(result), (Floats{-4, -16, -36, -64}));
  EXPECT_EQ(result_storage(),
            (std::vector{Storage::temporary, Storage::temporary, Storage::buffer}));
  EXPECT_EQ(seen.last_graph.temporaries, (std::vector<uint64_t>{16, 16}));
}

TEST_F(Graphs, OutputsAreStored) {
  ggml_tensor* doubled = ggml_scale(c, x, 2);
  ggml_set_output(doubled);
  schedule(graph_of(c, ggml_neg(c, doubled)));
  EXPECT_EQ(get_floats(doubled), (Floats{2, 4, 6, 8}));
}

TEST_F(Graphs, ViewsAreNoNodesAndFollowTheirRoot) {
  ggml_tensor* back = ggml_view_1d(c, ggml_scale(c, x, 2), 2, 2 * sizeof(float));
  ggml_tensor* column = ggml_transpose(c, ggml_sqr_inplace(c, back));
  ggml_tensor* result = ggml_cont(c, ggml_neg(c, ggml_cont(c, column)));
  schedule(graph_of(c, result));
  EXPECT_EQ(get_floats(result), (Floats{-36, -64}));
  ASSERT_EQ(seen.last_graph.nodes.size(), 5U);
  const Value& squared = seen.last_graph.output(seen.last_graph.nodes[1]);
  EXPECT_EQ(squared.storage, Storage::temporary);
  EXPECT_EQ(squared.handle, seen.last_graph.output(seen.last_graph.nodes[0]).handle);
  EXPECT_EQ(squared.offset, 8U);
}

TEST_F(Graphs, AResultSurvivesForTheGraphAfterARefusedOperation) {
  ggml_tensor* doubled = ggml_scale(c, x, 2);
  ggml_tensor* on_the_cpu = refused_copy(c, ggml_scale(c, doubled, 10));
  ggml_tensor* result = ggml_add(c, doubled, on_the_cpu);
  ggml_backend_sched_set_tensor_backend(scheduler.get(), result, backend.get());
  ASSERT_EQ(ggml_backend_sched_graph_compute(scheduler.get(), graph_of(c, result)),
            GGML_STATUS_SUCCESS);
  EXPECT_EQ(get_floats(result), (Floats{22, 44, 66, 88}));
  EXPECT_EQ(seen.calls["run"], 2);
}

TEST_F(Graphs, ARepeatedOrRebuiltGraphIsPreparedOnce) {
  for (int build = 0; build < 2; ++build) {
    ggml_tensor* result = ggml_neg(c, ggml_sqr(c, x));
    ggml_cgraph* graph = graph_of(c, result);
    schedule(graph);
    ASSERT_EQ(ggml_backend_sched_graph_compute(scheduler.get(), graph), GGML_STATUS_SUCCESS);
    EXPECT_EQ(get_floats(result), (Floats{-1, -4, -9, -16}));
  }
  EXPECT_EQ(seen.calls["run"], 4);
  EXPECT_EQ(seen.calls["prepare"], 1);
}

TEST_F(Graphs, AChangeInPlaceIsNoticed) {
  ggml_tensor* other = floats(4);
  ggml_tensor* result = ggml_scale(c, x, 2);
  allocate();
  set_floats(other, {5, 6, 7, 8});
  ggml_cgraph* graph = graph_of(c, result);
  const auto run = [&] {
    EXPECT_EQ(ggml_backend_graph_compute(backend.get(), graph), GGML_STATUS_SUCCESS);
    return get_floats(result);
  };
  EXPECT_EQ(run(), (Floats{2, 4, 6, 8}));
  result->op_params[0] = std::bit_cast<int32_t>(3.0F);
  EXPECT_EQ(run(), (Floats{3, 6, 9, 12}));
  x->buffer = other->buffer;
  x->data = other->data;
  EXPECT_EQ(run(), (Floats{15, 18, 21, 24}));
}

TEST_F(Graphs, AGraphIsPreparedAgainInANewBuffer) {
  ggml_tensor* result = ggml_neg(c, x);
  ggml_cgraph* graph = graph_of(c, result);
  for (int round = 0; round < 2; ++round) {
    allocate();
    ASSERT_EQ(ggml_backend_graph_compute(backend.get(), graph), GGML_STATUS_SUCCESS);
    EXPECT_EQ(get_floats(result), (Floats{-1, -2, -3, -4}));
    buffers.pop_back();
    result->buffer = nullptr;
    result->data = nullptr;
  }
  EXPECT_EQ(seen.calls["prepare"], 2);
}

TEST_F(Graphs, TheLeastRecentlyUsedPlansMakeRoom) {
  ggml_tensor* favourite = ggml_neg(c, x);
  ggml_tensor* result = ggml_scale(c, x, 1);
  allocate();
  constexpr int kGraphs = kMaxPlans + 10;
  for (int i = 0; i < kGraphs; ++i) {
    result->op_params[0] = std::bit_cast<int32_t>(static_cast<float>(i));
    ASSERT_EQ(compute(result), GGML_STATUS_SUCCESS);
    ASSERT_EQ(get_floats(result)[0], static_cast<float>(i));
    ASSERT_EQ(compute(favourite), GGML_STATUS_SUCCESS);
  }
  EXPECT_EQ(seen.calls["prepare"], kGraphs + 1);
  EXPECT_EQ(seen.calls["drop"], 11);
}

TEST_F(Graphs, NodesOnABranchNotSelectedAreSkipped) {
  if (!host.exports("ggml_build_forward_select")) GTEST_SKIP() << "this ggml selects no branches";
  ggml_tensor* result = ggml_neg(c, x);
  allocate();
  ggml_cgraph* graph = graph_of(c, result);
  result->flags &= ~ggml::kComputeFlag;
  ASSERT_EQ(ggml_backend_graph_compute(backend.get(), graph), GGML_STATUS_SUCCESS);
  EXPECT_EQ(get_floats(result), Floats(4));
}

TEST_F(Graphs, ATensorOnAnotherDeviceFailsTheGraph) {
  ggml_tensor* foreign = floats(4);
  buffers.emplace_back(ggml_backend_alloc_ctx_tensors(c, cpu.get()));
  ggml_tensor* result = ggml_add(c, x, foreign);
  allocate();
  EXPECT_EQ(compute(result), GGML_STATUS_FAILED);
}

}  // namespace
}  // namespace outboard::plugin
