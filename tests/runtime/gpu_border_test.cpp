// What only a GPU shows of a workspace's border: order between streams, and whose memory is whose.
#include <dlfcn.h>

#include <cstring>

#include "device/local_devices.h"
#include "runtime/fixture.h"

namespace outboard::check {
namespace {

class GpuBorders : public testing::Test {
 protected:
  static constexpr int64_t kCount = 1 << 24;
  static constexpr int kSteps = 200;

  void SetUp() override {
    try {
      engine = std::make_shared<Engine>(open_local_device("gpu").device);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    first.emplace(engine, WorkspaceOptions{.take_turns = false});
    second.emplace(engine, WorkspaceOptions{.take_turns = false});
  }

  static Region floats_in(Workspace& workspace, int64_t count) {
    const uint64_t bytes = count * sizeof(float);
    return {workspace.allocate(bytes), 0, bytes};
  }
  static PlanId prepare_counting(Workspace& workspace, Region region, int steps) {
    GraphBuilder builder;
    const auto count = static_cast<int64_t>(region.bytes / sizeof(float));
    const ValueId x =
        builder.view(region.buffer, region.offset, Layout::dense(Type::f32, dims(count)));
    for (int step = 0; step < steps; ++step)
      builder.apply_into(x, Op::scale, {x}, Parameters::of(ScaleParameters{1, 1}));
    return workspace.prepare(builder.finish());
  }
  static float last_float(Workspace& workspace, Region region) {
    float value = 0;
    const Bytes bytes = read_bytes(workspace, {region.buffer, region.offset + region.bytes - 4, 4});
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

  std::shared_ptr<Engine> engine;
  std::optional<LocalWorkspace> first;
  std::optional<LocalWorkspace> second;
};

TEST_F(GpuBorders, EachWayOfOrderingMakesOneQueueWaitForAnother) {
  const Region own = floats_in(*first, kCount);
  const PlanId counting = prepare_counting(*first, own, kSteps);
  const Region borrowed =
      second->border().import_memory({first->border().export_memory(own), own.bytes});
  const std::array<std::function<void()>, 3> ways = {
      [&] { second->border().follow(*first->border().mark()); },
      [&] { second->border().follow(first->border().native_stream()); },
      [&] { first->border().lead(second->border().native_stream()); }};
  int expected = 0;
  for (const auto& order : ways) {
    first->run(counting);
    order();
    EXPECT_EQ(last_float(*second, borrowed), expected += kSteps);
  }
}

TEST_F(GpuBorders, AShortGraphPassesAnotherQueuesLongOne) {
  const Region large = floats_in(*first, 4 * kCount);
  const Region small = floats_in(*second, 64);
  const PlanId slow = prepare_counting(*first, large, 5 * kSteps);
  const PlanId quick = prepare_counting(*second, small, 1);
  for (int warming = 0; warming < 2; ++warming) {
    second->run(quick);
    first->run(slow);
  }
  first->finish();
  first->run(slow);
  const FenceId end = first->fence();
  second->run(quick);
  EXPECT_EQ(last_float(*second, small), 3);
  EXPECT_FALSE(first->poll(end));
}

TEST_F(GpuBorders, MemoryThatIsNotTheGpusIsRefused) {
  const auto import = [&](const ForeignMemory& foreign) {
    second->border().import_memory(foreign);
  };
  const auto host = std::make_shared<std::byte>();
  EXPECT_TRUE(refuses([&] { import({host, 1}); }, "is not on gpu:0"));
  EXPECT_TRUE(refuses([&] { import({.bytes = 1, .descriptor = 1 << 30, .allocation_bytes = 1}); },
                      "not an open file descriptor"));
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::tmpfile(), std::fclose);
  const int descriptor = fileno(file.get());
  EXPECT_TRUE(
      refuses([&] { import({.bytes = 1, .descriptor = descriptor, .allocation_bytes = 4096}); },
              "that Vulkan exported"));
  EXPECT_TRUE(refuses([&] { second->border().import_semaphore({descriptor}); }, "binary"));
  if (engine->device().kind == DeviceKind::cuda) {
    const Memory memory = first->border().export_memory(floats_in(*first, 64));
    EXPECT_TRUE(refuses([&] { import({memory, uint64_t{1} << 46}); }, "too small"));
  }
  EXPECT_EQ(last_float(*second, floats_in(*second, 1)), 0);
}

TEST_F(GpuBorders, ThePoolCoversWhatIsCommitted) {
  const Region region = floats_in(*first, kCount);
  first->fill(region, 0);
  const MemoryReport report = first->memory();
  EXPECT_EQ(report.used_bytes, region.bytes);
  EXPECT_GE(report.pooled_bytes - report.pooled_unused_bytes, region.bytes);
  first->free(region.buffer);
  EXPECT_LT(first->memory().pooled_bytes, report.pooled_bytes);
}

// A context of the caller's own stands in for a second GPU, and memory in the shared one for
// PyTorch.
TEST_F(GpuBorders, TheCallersContextAndMemorySurviveARelease) {
  if (engine->device().kind != DeviceKind::cuda) GTEST_SKIP() << "it calls NVIDIA's driver";
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  const auto call = [driver](const char* name, auto... arguments) {
    return reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(driver, name))(arguments...);
  };
  const Region region = floats_in(*first, 64);
  uint64_t theirs = 0;
  ASSERT_EQ(call("cuMemAlloc_v2", &theirs, size_t{256}), 0);
  void* context = nullptr;
  ASSERT_EQ(call("cuCtxCreate_v2", &context, 0U, 0), 0);
  const auto is_current = [&] {
    void* current = nullptr;
    return call("cuCtxGetCurrent", &current) == 0 && current == context;
  };
  first->run(prepare_counting(*first, region, 1));
  first->border().export_memory(region).reset();
  engine->status();
  EXPECT_TRUE(is_current());
  engine->release();
  EXPECT_TRUE(is_current());
  engine->acquire();
  EXPECT_EQ(last_float(*first, region), 1);
  first.reset();
  second.reset();
  engine.reset();
  EXPECT_TRUE(is_current());
  EXPECT_EQ(call("cuCtxDestroy_v2", context), 0);
  EXPECT_EQ(call("cuMemFree_v2", theirs), 0);
}

}  // namespace
}  // namespace outboard::check
