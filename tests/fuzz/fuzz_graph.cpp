// Whatever passes validation must run inside its own memory, on the CPU's fast kernels.
#include <algorithm>
#include <cstring>

#include "check/trial.h"
#include "device/cpu/cpu_device.h"
#include "fuzz/graph_input.h"
#include "runtime/local_workspace.h"
#include "wire/messages.h"

namespace outboard::fuzz {
namespace {

// A view may repeat a few bytes for hours, which is slow and no fault.
bool is_quick(const Graph& graph) {
  return graph.nodes.size() <= 256 && std::ranges::all_of(graph.values, [](const Value& value) {
           double elements = 1;
           for (const int64_t size : value.layout.shape) elements *= static_cast<double>(size);
           return elements <= 1 << 17;
         });
}

void run_graph(const Graph& graph, std::span<const std::byte> data) {
  static const auto kEngine = std::make_shared<Engine>(cpu::open_device({.threads = 1}), 64 << 20);
  LocalWorkspace workspace(kEngine);
  workspace.write({workspace.allocate(kDataBytes), 0, data.size()}, data);
  workspace.fill({workspace.allocate(kWeightBytes), 0, kWeightBytes}, 0x11);
  const PlanId plan = workspace.prepare(graph);
  if (!is_quick(graph)) return;
  workspace.run(plan);
  // Once more, with the matrices packed.
  for (const Value& value : graph.values) {
    if (value.storage == Storage::buffer && value.handle == check::kWeightBuffer) {
      const auto bytes = static_cast<uint64_t>(value.layout.span_bytes());
      workspace.mark_weight({value.handle, value.offset, bytes});
    }
  }
  workspace.run(plan);
  workspace.finish();
}

void test_input(std::span<const std::byte> input) try {
  uint64_t length = 0;
  if (input.size() < sizeof length) return;
  std::memcpy(&length, input.data(), sizeof length);
  input = input.subspan(sizeof length);
  if (length > input.size() || input.size() - length > kDataBytes) return;
  const wire::Message message = wire::decode(input.first(length));
  if (const auto* prepare = std::get_if<wire::Prepare>(&message)) {
    run_graph(prepare->graph, input.subspan(length));
  }
} catch (const Error& error) {
  if (error.code() == ErrorCode::device_failure) throw;
}

}  // namespace
}  // namespace outboard::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  outboard::fuzz::test_input(std::as_bytes(std::span(bytes, size)));
  return 0;
}
