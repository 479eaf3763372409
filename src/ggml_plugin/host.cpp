#include "ggml_plugin/host.h"

#include <dlfcn.h>

#include <memory>
#include <string_view>

#include "base/error.h"

namespace outboard::plugin {
namespace {

struct ContextOptions {
  size_t bytes;
  void* memory;
  bool without_data;
};

void require_layout(bool holds, const char* structure) {
  if (holds) return;
  fail(ErrorCode::unsupported,
       "this program's ggml lays out its {} in a way that this version of Outboard does not know",
       structure);
}

void* require_recent(void* library) {
  if (dlsym(library, "ggml_init") == nullptr) {
    fail(ErrorCode::unsupported,
         "this program links ggml statically, so it cannot use a plugin: build it with "
         "BUILD_SHARED_LIBS=ON");
  }
  // The first function that ggml gained after version 2 of its back-end interface had settled.
  if (dlsym(library, "ggml_backend_sched_get_buffer_type") == nullptr) {
    fail(ErrorCode::unsupported,
         "this program's ggml is too old: Outboard needs one from October 2025 or later");
  }
  return library;
}

}  // namespace

Host::Host(void* library)
    : library_(require_recent(library)),
      type_name(find("ggml_type_name")),
      op_name(find("ggml_op_name")),
      unary_name(find("ggml_unary_op_name")),
      glu_name(find("ggml_glu_op_name")),
      describe_op(find("ggml_op_desc")),
      bytes_of(find("ggml_nbytes")),
      usage_of(find("ggml_backend_buffer_get_usage")),
      make_buffer(find("ggml_backend_buffer_init")),
      graph_nodes_(find("ggml_graph_nodes")),
      graph_node_count_(find("ggml_graph_n_nodes")),
      selects_nodes_(exports("ggml_build_forward_select")) {
  check_tensors_and_graphs();
  measure_buffers();
}

bool Host::exports(const char* symbol) const { return dlsym(library_, symbol) != nullptr; }

Host::Symbol Host::find(const char* symbol) const {
  void* address = dlsym(library_, symbol);
  if (address == nullptr) fail(ErrorCode::unsupported, "this program's ggml lacks {}", symbol);
  return {address};
}

// Has the host build a small graph, and looks for what it must have written.
void Host::check_tensors_and_graphs() {
  using ggml::Tensor;
  void* (*const open_context)(ContextOptions) = find("ggml_init");
  void (*const close_context)(void*) = find("ggml_free");
  Tensor* (*const new_matrix)(void*, int32_t, int64_t, int64_t) = find("ggml_new_tensor_2d");
  Tensor* (*const new_view)(void*, Tensor*, int64_t, size_t) = find("ggml_view_1d");
  Tensor* (*const new_scale)(void*, Tensor*, float) = find("ggml_scale");
  void (*const set_output)(Tensor*) = find("ggml_set_output");
  const char* (*const name_of)(const Tensor*) = find("ggml_get_name");
  void* (*const data_of)(const Tensor*) = find("ggml_get_data");
  ggml::Graph* (*const new_graph)(void*, size_t, bool) = find("ggml_new_graph_custom");
  void (*const add_to_graph)(ggml::Graph*, Tensor*) = find("ggml_build_forward_expand");

  const std::unique_ptr<void, void (*)(void*)> context(open_context({1 << 16, nullptr, false}),
                                                       close_context);
  Tensor* matrix = new_matrix(context.get(), 0, 5, 3);
  Tensor* view = new_view(context.get(), matrix, 4, 8);
  Tensor* scaled = new_scale(context.get(), view, 2);
  set_output(scaled);
  ggml::Graph* graph = new_graph(context.get(), 8, false);
  add_to_graph(graph, scaled);

  constexpr int32_t kTwoAsFloat = 0x40000000;
  require_layout(matrix->shape == std::array<int64_t, 4>{5, 3, 1, 1} &&
                     matrix->strides == std::array<int64_t, 4>{4, 20, 60, 60} &&
                     view->view_of == matrix && view->view_offset == 8 &&
                     view->data == data_of(view) && scaled->name.data() == name_of(scaled) &&
                     scaled->sources[0] == view && scaled->parameters[0] == kTwoAsFloat &&
                     (scaled->flags & ggml::kOutputFlag) != 0 && wants(*scaled) &&
                     std::string_view(op_name(scaled->op)) == "SCALE",
                 "tensors");
  // The nodes follow the structure, which shows its size. Any other size only costs the shortcut.
  graphs_have_uids_ = exports("ggml_graph_next_uid") && graph->nodes == graph_nodes_(graph) &&
                      static_cast<const void*>(graph->nodes) == graph + 1 && graph->uid == 0;
}

// A buffer is its table, then its type, then its context.
void Host::measure_buffers() {
  int type = 0;
  int context = 0;
  void (*const free_buffer)(ggml::Buffer*) = find("ggml_backend_buffer_free");
  const std::unique_ptr<ggml::Buffer, void (*)(ggml::Buffer*)> buffer(
      make_buffer(&type, {}, &context, 0), free_buffer);
  while (buffer_entries_ < Words().size() && type_of(buffer.get()) == nullptr) ++buffer_entries_;
  require_layout(type_of(buffer.get()) == &type && context_of(buffer.get()) == &context, "buffers");
}

}  // namespace outboard::plugin
