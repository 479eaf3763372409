// Times a product with 14336 x 4096 weights of each type on any ggml back end, through ggml's own
// interface, so that Outboard's plugin and its peers are measured alike.
//
//     product_bench BACK_END_LIBRARY [TOKENS [GGML_TYPE_NUMBER...]]
//
// A graph goes through enough different weights that none stays in the cache.
#include <ggml-cpp.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr int64_t kColumns = 4096;
constexpr int64_t kRows = 14336;
constexpr size_t kLeastWeightBytes = size_t{256} << 20;
constexpr size_t kProducts = 64;
constexpr int kTimings = 5;
constexpr double kTimingSeconds = 0.01;

// Floats between -1 and 1, or random blocks, whose scales do not change a GPU's speed.
std::vector<char> random_contents(const ggml_tensor* tensor) {
  constexpr int64_t kFreshElements = int64_t{1} << 20;
  std::mt19937 random(1);
  std::vector<char> fresh(ggml_row_size(tensor->type, kFreshElements));
  if (ggml_is_quantized(tensor->type)) {
    for (char& byte : fresh) byte = static_cast<char>(random());
  } else {
    std::vector<float> values(kFreshElements);
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
    ggml_quantize_chunk(tensor->type, values.data(), fresh.data(), 0, 1, kFreshElements, nullptr);
  }
  std::vector<char> bytes(ggml_nbytes(tensor));
  for (size_t at = 0; at < bytes.size(); at += fresh.size()) {
    std::memcpy(&bytes[at], fresh.data(), std::min(fresh.size(), bytes.size() - at));
  }
  return bytes;
}

// Each tensor differs a little, so that no back end can share them by their contents.
void fill(const std::vector<ggml_tensor*>& tensors) {
  std::vector<char> bytes = random_contents(tensors[0]);
  for (ggml_tensor* tensor : tensors) {
    ++bytes[4];
    ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
  }
}

ggml_context_ptr new_context() {
  return ggml_context_ptr(ggml_init({size_t{1} << 20, nullptr, true}));
}

double seconds_for(ggml_backend_t backend, ggml_cgraph* graph, int runs) {
  const auto start = std::chrono::steady_clock::now();
  for (int run = 0; run < runs; ++run) {
    if (ggml_backend_graph_compute_async(backend, graph) != GGML_STATUS_SUCCESS) {
      throw std::runtime_error("the back end failed");
    }
  }
  ggml_backend_synchronize(backend);
  // Outboard waits for the device only when a result is read.
  float result = 0;
  ggml_backend_tensor_get(ggml_graph_node(graph, -1), &result, 0, sizeof result);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / runs;
}

void measure(ggml_backend_t backend, ggml_type type, int64_t tokens) {
  const size_t bytes = ggml_row_size(type, kColumns) * kRows;
  const ggml_context_ptr model = new_context();
  const ggml_context_ptr work = new_context();
  std::vector<ggml_tensor*> weights(kLeastWeightBytes / bytes + 1);
  for (ggml_tensor*& matrix : weights)
    matrix = ggml_new_tensor_2d(model.get(), type, kColumns, kRows);
  // Inputs of their own keep the products from being fused.
  std::vector<ggml_tensor*> inputs(kProducts / weights.size() * weights.size());
  ggml_cgraph* graph = ggml_new_graph(work.get());
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = ggml_new_tensor_2d(work.get(), GGML_TYPE_F32, kColumns, tokens);
    ggml_build_forward_expand(graph,
                              ggml_mul_mat(work.get(), weights[i % weights.size()], inputs[i]));
  }
  if (!ggml_backend_supports_op(backend, ggml_graph_node(graph, 0))) {
    std::printf("%-8s not supported\n", ggml_type_name(type));
    return;
  }
  const ggml_backend_buffer_ptr model_buffer(ggml_backend_alloc_ctx_tensors(model.get(), backend));
  const ggml_backend_buffer_ptr work_buffer(ggml_backend_alloc_ctx_tensors(work.get(), backend));
  if (!model_buffer || !work_buffer) throw std::runtime_error("the back end is out of memory");
  ggml_backend_buffer_set_usage(model_buffer.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  fill(weights);
  fill(inputs);

  seconds_for(backend, graph, 4);  // Back ends repack and record during the first runs.
  const int runs =
      std::clamp(static_cast<int>(kTimingSeconds / seconds_for(backend, graph, 1)), 1, 32);
  std::vector<double> timings(kTimings);
  for (double& timing : timings) timing = seconds_for(backend, graph, runs);
  std::ranges::sort(timings);
  const double seconds = timings[kTimings / 2] / static_cast<double>(inputs.size());
  std::printf("%-8s %8.1f us %6.2f TB/s\n", ggml_type_name(type), seconds * 1e6,
              static_cast<double>(bytes) / seconds / 1e12);
  std::fflush(stdout);
}

// Of those in the headers that this was built with.
std::vector<ggml_type> weight_types() {
  std::vector<ggml_type> types = {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16};
  for (int number = 0; number < GGML_TYPE_COUNT; ++number) {
    const auto type = static_cast<ggml_type>(number);
    if (ggml_is_quantized(type) && ggml_get_type_traits(type)->to_float != nullptr)
      types.push_back(type);
  }
  return types;
}

void run(const std::vector<std::string>& words) {
  ggml_backend_reg_t library = ggml_backend_load(words[0].c_str());
  if (library == nullptr || ggml_backend_reg_dev_count(library) == 0) {
    throw std::runtime_error(words[0] + " offers no device");
  }
  const ggml_backend_ptr backend(
      ggml_backend_dev_init(ggml_backend_reg_dev_get(library, 0), nullptr));
  if (!backend) throw std::runtime_error("the device did not start");
  const int tokens = words.size() > 1 ? std::max(std::stoi(words[1]), 1) : 1;
  std::vector<ggml_type> types;
  for (size_t i = 2; i < words.size(); ++i)
    types.push_back(static_cast<ggml_type>(std::stoi(words[i])));
  for (const ggml_type type : types.empty() ? weight_types() : types)
    measure(backend.get(), type, tokens);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || argv[1][0] == '-') {
    std::fputs("usage: product_bench BACK_END_LIBRARY [TOKENS [GGML_TYPE_NUMBER...]]\n", stderr);
    return 2;
  }
  try {
    run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "product_bench: %s\n", error.what());
    return 1;
  }
}
