// A real ggml, with one of our devices on a workspace that can be watched.
#pragma once

#include <dlfcn.h>
#include <ggml-cpp.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "client/open_workspace.h"
#include "ggml_plugin/backend.h"
#include "ggml_plugin/spy_workspace.h"

namespace outboard::plugin {

inline ggml_context_ptr new_context() {
  return ggml_context_ptr(ggml_init({16 << 20, nullptr, /*no_alloc=*/true}));
}

/// With one thread: more would spin against each other on a busy machine.
inline ggml_backend_ptr open_ggml_cpu() {
  if (ggml_backend_reg_by_name("CPU") == nullptr) ggml_backend_load_all();
  ggml_backend_ptr cpu(ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr));
  reinterpret_cast<ggml_backend_set_n_threads_t>(ggml_backend_reg_get_proc_address(
      ggml_backend_reg_by_name("CPU"), "ggml_backend_set_n_threads"))(cpu.get(), 1);
  return cpu;
}

inline ggml_cgraph* graph_of(ggml_context* context, ggml_tensor* result) {
  ggml_cgraph* graph = ggml_new_graph_custom(context, 64, false);
  ggml_build_forward_expand(graph, result);
  return graph;
}

/// A function of the host's own, which no device can run.
inline ggml_tensor* refused_copy(ggml_context* context, ggml_tensor* dense) {
  const auto copy = [](ggml_tensor* to, const ggml_tensor* from, int /*thread*/, int /*threads*/,
                       void* /*user*/) { std::memcpy(to->data, from->data, ggml_nbytes(to)); };
  return ggml_map_custom1(context, dense, copy, 1, nullptr);
}

inline void set_floats(ggml_tensor* tensor, const std::vector<float>& values, size_t first = 0) {
  ggml_backend_tensor_set(tensor, values.data(), first * sizeof(float),
                          values.size() * sizeof(float));
}

inline std::vector<float> get_floats(const ggml_tensor* tensor) {
  std::vector<float> values(ggml_nelements(tensor));
  ggml_backend_tensor_get(tensor, values.data(), 0, values.size() * sizeof(float));
  return values;
}

/// Values between -1 and 1 with no pattern that matters, in the tensor's own type.
inline std::vector<uint8_t> sample_bytes(const ggml_tensor* tensor, int seed) {
  std::vector<float> values(ggml_nelements(tensor));
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(std::sin(static_cast<double>(i * i + 1) * (seed + 1.7)));
  }
  std::vector<uint8_t> bytes(ggml_nbytes(tensor));
  ggml_quantize_chunk(tensor->type, values.data(), bytes.data(), 0, ggml_nrows(tensor),
                      tensor->ne[0], nullptr);
  return bytes;
}

class PluginTest : public testing::Test {
 protected:
  static const char* device_name() {
    const char* name = std::getenv("OUTBOARD_TEST_DEVICE");
    return name != nullptr ? name : "cpu";
  }

  ggml_backend_dev_t device() { return static_cast<ggml_backend_dev_t>(ours.handle()); }
  ggml_tensor* floats(int64_t columns, int64_t rows = 1) const {
    return ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, columns, rows);
  }
  /// Places the tensors made since the last call in a new buffer.
  ggml_backend_buffer_t allocate(ggml_backend_buffer_usage usage = GGML_BACKEND_BUFFER_USAGE_ANY) {
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context.get(), backend.get());
    ggml_backend_buffer_set_usage(buffer, usage);
    return buffers.emplace_back(buffer).get();
  }
  ggml_status compute(ggml_tensor* result) const {
    return ggml_backend_graph_compute(backend.get(), graph_of(context.get(), result));
  }

  Observations seen;
  Host host{RTLD_DEFAULT};
  Device ours{"Outboard0", "somewhere",
              std::make_unique<SpyWorkspace>(open_workspace(device_name()), seen), host, nullptr};
  ggml_backend_ptr backend{ggml_backend_dev_init(device(), nullptr)};
  ggml_context_ptr context = new_context();
  std::vector<ggml_backend_buffer_ptr> buffers;
};

}  // namespace outboard::plugin
