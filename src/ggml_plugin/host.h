#pragma once

#include <array>
#include <span>

#include "ggml_plugin/ggml_abi.h"

namespace outboard::plugin {

/// One of ggml's function tables and the pointers after it, with room for any host's.
using Words = std::array<void*, 32>;

/// The ggml library that loaded the plugin.
class Host {
  void* library_;

 public:
  /// `library` is a handle for dlsym. Throws if that ggml is too old or not laid out as expected.
  explicit Host(void* library);

  bool exports(const char* symbol) const;

  const char* (*const type_name)(int32_t);
  const char* (*const op_name)(int32_t);
  const char* (*const unary_name)(int32_t);
  const char* (*const glu_name)(int32_t);
  const char* (*const describe_op)(const ggml::Tensor*);
  size_t (*const bytes_of)(const ggml::Tensor*);
  ggml::Usage (*const usage_of)(const ggml::Buffer*);
  /// ggml takes the table by value. The calling conventions pass a structure this large in memory,
  /// apart from the other arguments, so the words beyond the host's own table do no harm.
  ggml::Buffer* (*const make_buffer)(void* type, Words table, void* context, size_t bytes);

  /// The length of a buffer's function table, as measured.
  size_t buffer_entries() const { return buffer_entries_; }
  void* type_of(const ggml::Buffer* buffer) const { return word(buffer, buffer_entries_); }
  void* context_of(const ggml::Buffer* buffer) const { return word(buffer, buffer_entries_ + 1); }

  std::span<const ggml::Tensor* const> nodes_of(const ggml::Graph& graph) const {
    return {graph_nodes_(&graph), static_cast<size_t>(graph_node_count_(&graph))};
  }
  /// 0 if the graph has none.
  uint64_t uid_of(const ggml::Graph& graph) const { return graphs_have_uids_ ? graph.uid : 0; }
  /// False for a node on a branch that the graph has not selected.
  bool wants(const ggml::Tensor& node) const {
    return !selects_nodes_ || (node.flags & ggml::kComputeFlag) != 0;
  }

 private:
  /// A function of the host, which converts to a pointer of any type.
  struct Symbol {
    void* address;
    template <typename Function>
    operator Function*() const {  // NOLINT(google-explicit-constructor)
      return reinterpret_cast<Function*>(address);
    }
  };

  static void* word(const ggml::Buffer* buffer, size_t index) {
    return reinterpret_cast<void* const*>(buffer)[index];
  }
  Symbol find(const char* symbol) const;
  void check_tensors_and_graphs();
  void measure_buffers();

  const ggml::Tensor* const* (*const graph_nodes_)(const ggml::Graph*);
  int (*const graph_node_count_)(const ggml::Graph*);
  bool selects_nodes_;
  bool graphs_have_uids_ = false;
  size_t buffer_entries_ = 0;
};

}  // namespace outboard::plugin
