#include "runtime/local_workspace.h"

#include <gtest/gtest.h>

#include "device/cpu/cpu_device.h"
#include "graph/builder.h"

namespace outboard {
namespace {

TEST(LocalWorkspace, RunsAGraphOnAWeight) {
  LocalWorkspace workspace(std::make_shared<MemoryPool>(cpu::open_device()));
  const BufferId weights = workspace.allocate(16);
  const BufferId data = workspace.allocate(16);
  const std::array<float, 4> matrix = {1, 2, 3, 4};
  const std::array<float, 2> input = {10, 100};
  workspace.write_weight({weights, 0, 16}, std::as_bytes(std::span(matrix)));
  workspace.write({data, 0, 8}, std::as_bytes(std::span(input)));

  GraphBuilder builder;
  const Layout row = Layout::dense(Type::f32, {2, 1, 1, 1});
  const ValueId x = builder.view(data, 0, row);
  const ValueId w = builder.view(weights, 0, Layout::dense(Type::f32, {2, 2, 1, 1}));
  builder.apply_into(builder.view(data, 8, row), Op::add, {builder.apply(Op::matmul, {w, x}), x});
  workspace.run(workspace.prepare(builder.finish()));

  std::array<float, 2> result{};
  workspace.read({data, 8, 8}, std::as_writable_bytes(std::span(result)));
  workspace.finish();
  EXPECT_EQ(result, (std::array<float, 2>{220, 530}));
}

}  // namespace
}  // namespace outboard
