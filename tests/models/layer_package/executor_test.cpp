#include <algorithm>

#include "models/layer_package/executor_fixture.h"
#include "support/expect.h"

namespace outboard::layer_package {
namespace {

using check::refuses;

class PackageExecutor : public testing::Test, protected ExecutorRig {
 protected:
  PackageExecutor() : ExecutorRig(preset_m(), {64, 32}) {}

  testing::AssertionResult is_refused(std::string_view words,
                                      ErrorCode code = ErrorCode::invalid_argument,
                                      uint64_t memory_limit = UINT64_MAX) {
    testing::AssertionResult result = refuses([&] { create(memory_limit); }, words, code);
    EXPECT_EQ(gpu.ledger.live_bytes, 0);
    EXPECT_EQ(gpu.live_objects, 0);
    return result;
  }
};

TEST_F(PackageExecutor, PreparesEachLayerOnceAfterItsWeightsHaveArrived) {
  const Network network = parse_network(bytes_of(folder.network()));
  gpu.kernel = [&](const NativeLaunch& launch) {
    const Layer& layer = network.layers.at(gpu.launched.size() - 1);
    const example::Arguments arguments = arguments_of(launch);
    EXPECT_EQ(launch.name, layer.name + "_prep");
    EXPECT_EQ(launch.grid, (Dimensions{3}));
    EXPECT_EQ(launch.block, (Dimensions{128}));
    EXPECT_EQ((Shift{arguments.shift_x, arguments.shift_y}), layer.shift);
    EXPECT_EQ(std::memcmp(arguments.weights, layer.weights.data(), layer.weights.size()), 0);
  };
  const auto executor = create();
  EXPECT_EQ(gpu.launched.size(), 10);
  EXPECT_EQ(gpu.loads, 5);
  EXPECT_EQ(gpu.recordings, 2);
}

TEST_F(PackageExecutor, ReplaysThePhaseThatItIsAskedFor) {
  const auto executor = create();
  const std::vector<NativeLaunch> preparation = std::exchange(gpu.launched, {});
  executor->queue(1);
  const std::vector<PlannedLaunch> planned = folder.plan(size).phases[1];
  ASSERT_EQ(gpu.launched.size(), planned.size());
  const uint16_t* previous = input.data();
  for (size_t index = 0; index < planned.size(); ++index) {
    const example::Arguments arguments = arguments_of(gpu.launched[index]);
    EXPECT_EQ(gpu.launched[index].grid, planned[index].grid);
    EXPECT_EQ(arguments.shift_x, planned[index].shift.x);
    EXPECT_EQ(arguments.weights, arguments_of(preparation[index]).weights);
    EXPECT_EQ(arguments.input, std::exchange(previous, arguments.result));
  }
  EXPECT_EQ(previous, output.data());
  EXPECT_EQ(gpu.recordings, 2);
  EXPECT_TRUE(refuses([&] { executor->queue(2); }, "no phase 2"));
}

TEST_F(PackageExecutor, ActivationsStartAsZeros) {
  const auto executor = create();
  const std::span kept(arguments_of(gpu.launched[0]).kept, 32 * 16 * 32);
  EXPECT_EQ(std::ranges::count(kept, 0), kept.size());
}

TEST_F(PackageExecutor, AWriteNextToABufferIsReported) {
  for (const int index : {-1, 32 * 16 * 32}) {
    gpu.kernel = [&](const NativeLaunch& launch) {
      if (launch.name == "swin_enc1") arguments_of(launch).kept[index] = 0;
    };
    const auto executor = create();
    executor->queue(0);
    EXPECT_TRUE(refuses([&] { executor->check_guards(); },
                        index < 0 ? "before the start of buffer S1" : "past the end of buffer S1",
                        ErrorCode::device_failure));
  }
}

TEST_F(PackageExecutor, RefusesTheCallersBuffersBeforeLoadingAnything) {
  const CallerBuffers whole = buffers;
  buffers.input = whole.input.first(whole.input.size() - 1);
  EXPECT_TRUE(is_refused("input buffer is too small: it has 16383 bytes"));
  buffers = {whole.input, whole.output.first(whole.output.size() - 1)};
  EXPECT_TRUE(is_refused("output buffer is too small"));
  buffers = {whole.output.subspan(2), whole.output};
  EXPECT_TRUE(is_refused("multiple of 16"));
  EXPECT_EQ(gpu.loads, 0);
}

TEST_F(PackageExecutor, AsksForSpareBytesUnlessThePackageNeedsNone) {
  folder.write("manifest.json",
               R"({"version": 1, "input_token_bytes": 32, "output_token_bytes": 48})");
  EXPECT_TRUE(is_refused("need 20480"));
}

TEST_F(PackageExecutor, KeepsToAMemoryLimit) {
  const Package package = read_package(folder.path());
  const uint64_t needed = executor_bytes(package, plan_buffers(package, size));
  EXPECT_TRUE(is_refused("the limit is", ErrorCode::out_of_memory, needed - 1));
  const auto executor = create(needed);
  EXPECT_EQ(gpu.ledger.live_bytes, needed);
}

TEST_F(PackageExecutor, RefusesCodeThatTheCardCannotRun) {
  gpu.card = "sm_86";
  EXPECT_TRUE(
      is_refused("code for sm_90, which does not run on this sm_86", ErrorCode::unsupported));
  EXPECT_EQ(gpu.loads, 0);
  gpu.card = "sm_90";
  gpu.most_threads = 64;
  EXPECT_TRUE(is_refused("blocks of 128 threads", ErrorCode::unsupported));
  stream->synchronize();  // The strict device fails work that outlives its memory.
}

TEST_F(PackageExecutor, AFailedPrepStepReleasesEverything) {
  gpu.kernel = [](const NativeLaunch&) { fail(ErrorCode::device_failure, "it broke"); };
  EXPECT_TRUE(is_refused("it broke", ErrorCode::device_failure));
}

TEST_F(PackageExecutor, NeedsAGpu) {
  const std::unique_ptr<Device> cpu = check::open_strict_device(gpu.ledger);
  EXPECT_TRUE(refuses([&] { read_code_for(read_package(folder.path()), *cpu); }, "is GPU code",
                      ErrorCode::unsupported));
}

}  // namespace
}  // namespace outboard::layer_package
