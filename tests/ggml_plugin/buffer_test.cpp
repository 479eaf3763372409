// Tensors' bytes, weights and failures, through ggml's public calls.
#include <algorithm>
#include <thread>

#include "ggml_plugin/fixture.h"

namespace outboard::plugin {
namespace {

using Floats = std::vector<float>;
using Buffers = PluginTest;

TEST_F(Buffers, AreWrittenFilledCopiedAndCleared) {
  ggml_tensor* first = floats(4);
  ggml_tensor* second = floats(4);
  ggml_tensor* middle = ggml_view_1d(context.get(), first, 2, sizeof(float));
  ggml_backend_buffer_t buffer = allocate();
  set_floats(first, {1, 2, 3, 4});
  set_floats(middle, {7}, 1);
  ggml_backend_tensor_memset(first, 0, 0, sizeof(float));
  ggml_backend_tensor_copy(first, second);
  EXPECT_EQ(seen.calls["copy"], 1);
  EXPECT_EQ(get_floats(second), (Floats{0, 2, 7, 4}));
  ggml_backend_buffer_clear(buffer, 0);
  EXPECT_EQ(get_floats(second), Floats(4));
}

TEST_F(Buffers, CopyBetweenOverlappingViews) {
  ggml_tensor* whole = floats(4);
  ggml_tensor* front = ggml_view_1d(context.get(), whole, 3, 0);
  ggml_tensor* back = ggml_view_1d(context.get(), whole, 3, sizeof(float));
  allocate();
  set_floats(whole, {1, 2, 3, 4});
  ggml_backend_tensor_copy(front, back);
  EXPECT_EQ(get_floats(whole), (Floats{1, 1, 2, 3}));
}

TEST_F(Buffers, OnlyWholeRowsOfTheOutputAreReadAsLogits) {
  ggml_tensor* logits = ggml_set_name(floats(4, 3), "result_output");
  const ggml_tensor* others[] = {
      ggml_set_name(floats(4, 3), "result_norm"), ggml_view_1d(context.get(), logits, 12, 0),
      ggml_set_name(ggml_new_tensor_2d(context.get(), GGML_TYPE_I32, 4, 3), "result_output")};
  allocate();
  for (const ggml_tensor* other : others) get_floats(other);
  Floats output(8);
  ggml_backend_tensor_get(logits, output.data(), 0, 20);
  ggml_backend_tensor_get(logits, output.data(), 4, 16);
  EXPECT_EQ(seen.calls["read_logits"], 0);
  ggml_backend_tensor_get(logits, output.data(), 16, 32);
  EXPECT_EQ(seen.calls["read_logits"], 1);
}

TEST_F(Buffers, WaitOnlyForAnOutstandingRead) {
  ggml_tensor* x = floats(2);
  ggml_tensor* doubled = ggml_scale(context.get(), x, 2);
  allocate();
  const Floats input{1, 2};
  ggml_backend_tensor_set_async(backend.get(), x, input.data(), 0, ggml_nbytes(x));
  ASSERT_EQ(compute(doubled), GGML_STATUS_SUCCESS);
  Floats output(2);
  ggml_backend_tensor_get_async(backend.get(), doubled, output.data(), 0, ggml_nbytes(x));
  EXPECT_EQ(seen.calls["wait"], 0);
  ggml_backend_synchronize(backend.get());
  ggml_backend_synchronize(backend.get());
  EXPECT_EQ(seen.calls["wait"], 1);
  EXPECT_EQ(output, (Floats{2, 4}));
}

TEST_F(Buffers, OneTooLargeIsRefusedAndTheNextWorks) {
  EXPECT_EQ(ggml_backend_alloc_buffer(backend.get(), size_t{1} << 43), nullptr);
  ggml_tensor* x = floats(1);
  allocate();
  set_floats(x, {5});
  EXPECT_EQ(get_floats(x), Floats{5});
}

TEST_F(Buffers, ServeSeveralThreadsAtOnce) {
  const auto count_up = [&](float start) {
    const ggml_backend_ptr stream(ggml_backend_dev_init(device(), nullptr));
    const ggml_context_ptr own = new_context();
    ggml_tensor* x = ggml_new_tensor_1d(own.get(), GGML_TYPE_F32, 1);
    ggml_tensor* negated = ggml_neg(own.get(), x);
    ggml_cgraph* graph = graph_of(own.get(), negated);
    const ggml_backend_buffer_ptr buffer(ggml_backend_alloc_ctx_tensors(own.get(), stream.get()));
    for (int i = 0; i < 200; ++i) {
      const float value = start + static_cast<float>(i);
      set_floats(x, {value});
      ASSERT_EQ(ggml_backend_graph_compute(stream.get(), graph), GGML_STATUS_SUCCESS);
      ASSERT_EQ(get_floats(negated), Floats{-value});
    }
  };
  const std::jthread first(count_up, 1000);
  const std::jthread second(count_up, 2000);
  count_up(3000);
}

TEST_F(Buffers, AfterAFailureReadsAreSpoiltAndGraphsFail) {
  ggml_tensor* x = floats(2);
  ggml_tensor* token = ggml_new_tensor_1d(context.get(), GGML_TYPE_I32, 1);
  ggml_tensor* doubled = ggml_scale(context.get(), x, 2);
  allocate();
  Floats pending(2);
  ggml_backend_tensor_get_async(backend.get(), x, pending.data(), 0, ggml_nbytes(x));
  seen.broken = true;
  ggml_backend_synchronize(backend.get());
  seen.broken = false;

  EXPECT_TRUE(std::isnan(pending[0]) && std::isnan(pending[1]));
  EXPECT_TRUE(std::isnan(get_floats(x)[1]));
  int32_t id = 99;
  ggml_backend_tensor_get(token, &id, 0, sizeof id);
  EXPECT_EQ(id, 0);
  EXPECT_TRUE(ours.session().failed_unnoticed());
  EXPECT_EQ(compute(doubled), GGML_STATUS_FAILED);
  EXPECT_FALSE(ours.session().failed_unnoticed());
}

// A quantised matrix, and the proof that the device holds and uses the bytes it should.
class Weights : public PluginTest {
 protected:
  static constexpr int kColumns = 256;
  static constexpr int kRows = 64;

  void place(ggml_backend_buffer_usage usage) {
    weights = allocate(usage);
    x = floats(kColumns);
    product = ggml_mul_mat(context.get(), matrix, x);
    allocate();
    set_floats(x, Floats(kColumns, 1));
  }

  void send(size_t begin, size_t end) {
    // The plugin may not keep the pointer, so it gets one that does not last.
    std::vector<uint8_t> piece(bytes.data() + begin, bytes.data() + end);
    ggml_backend_tensor_set(matrix, piece.data(), begin, piece.size());
    std::ranges::fill(piece, 0xee);
  }

  void expect_the_right_matrix() {
    ASSERT_EQ(compute(product), GGML_STATUS_SUCCESS);
    const Floats sums = get_floats(product);
    for (int row = 0; row < kRows; ++row) {
      Floats values(kColumns);
      ggml_get_type_traits(matrix->type)
          ->to_float(&bytes[row * matrix->nb[1]], values.data(), kColumns);
      double sum = 0;
      for (const float value : values) sum += value;
      EXPECT_NEAR(sums[row], sum, 0.05) << "row " << row;
    }
    std::vector<uint8_t> read_back(bytes.size());
    ggml_backend_tensor_get(matrix, read_back.data(), 0, read_back.size());
    EXPECT_EQ(read_back, bytes);
  }

  ggml_tensor* matrix = ggml_new_tensor_2d(context.get(), GGML_TYPE_Q4_K, kColumns, kRows);
  std::vector<uint8_t> bytes = sample_bytes(matrix, 1);
  ggml_backend_buffer_t weights = nullptr;
  ggml_tensor* x = nullptr;
  ggml_tensor* product = nullptr;
};

TEST_F(Weights, AreDeclaredAsTheyArriveWithoutWaiting) {
  place(GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  send(0, bytes.size());
  EXPECT_EQ(seen.calls["write_weight"], 1);
  EXPECT_EQ(seen.calls["wait"], 0);
  expect_the_right_matrix();
  EXPECT_EQ(seen.calls["mark_weight"], 0);
}

TEST_F(Weights, PiecesInOrderBecomeOneWrite) {
  place(GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  seen.calls.clear();
  send(0, 1000);
  send(1000, 1001);
  send(1001, bytes.size());
  EXPECT_EQ(seen.calls, (std::map<std::string, int>{{"write_weight", 1}}));
  expect_the_right_matrix();
}

TEST_F(Weights, PiecesOutOfOrderAreMarkedAtFirstUse) {
  place(GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  send(0, 1000);
  send(2000, bytes.size());
  send(1000, 2000);
  expect_the_right_matrix();
  EXPECT_EQ(seen.calls["mark_weight"], 1);
}

TEST_F(Weights, AFirstPieceCanBeReadBeforeTheRestComes) {
  place(GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  send(0, 1000);
  std::vector<uint8_t> start(1000);
  ggml_backend_tensor_get(matrix, start.data(), 0, start.size());
  EXPECT_TRUE(std::equal(start.begin(), start.end(), bytes.begin()));
  send(1000, bytes.size());
  expect_the_right_matrix();
}

TEST_F(Weights, ABufferMarkedLateIsMarkedOnceAtFirstUse) {
  place(GGML_BACKEND_BUFFER_USAGE_ANY);
  send(0, bytes.size());
  ggml_backend_buffer_set_usage(weights, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  expect_the_right_matrix();
  product = ggml_mul_mat(context.get(), matrix, x);
  allocate();
  expect_the_right_matrix();
  EXPECT_EQ(seen.calls["mark_weight"], 1);
}

TEST_F(Weights, ABufferNeverMarkedStillMultiplies) {
  place(GGML_BACKEND_BUFFER_USAGE_ANY);
  send(0, bytes.size());
  expect_the_right_matrix();
  EXPECT_EQ(seen.calls["mark_weight"] + seen.calls["write_weight"], 0);
}

TEST_F(Weights, LaterWritesTakeEffect) {
  place(GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  send(0, bytes.size());
  expect_the_right_matrix();

  bytes = sample_bytes(matrix, 2);
  send(0, bytes.size());
  expect_the_right_matrix();

  const size_t row = matrix->nb[1];
  for (const size_t first : {size_t{0}, 5 * row}) {
    std::copy_n(&sample_bytes(matrix, 3)[first], row, &bytes[first]);
    send(first, first + row);
    expect_the_right_matrix();
  }
}

}  // namespace
}  // namespace outboard::plugin
