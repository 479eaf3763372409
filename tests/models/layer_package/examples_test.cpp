// The executor and the example kernels, against the reference and without a GPU.
#include <gtest/gtest.h>

#include "layer_package/reference.h"
#include "models/layer_package/executor_fixture.h"
#include "models/layer_package/host_kernels.h"

namespace outboard::layer_package {
namespace {

void expect_reference_output(const Preset& preset, Extent size, const std::string& in_steps,
                             const std::vector<int>& phases) {
  ExecutorRig rig(preset, size);
  rig.folder.write_code(in_steps, sample_code(in_steps, 3));
  HostKernels kernels(in_steps);
  rig.gpu.kernel = [&](const NativeLaunch& launch) { kernels.run(launch, arguments_of(launch)); };
  const Extent grid = preset.base_grid(size);
  std::ranges::copy(example::random_tokens(grid), rig.input.begin());
  const Network network = read_package(rig.folder.path()).network;
  const auto executor = rig.create();
  for (const int phase : phases) {
    const std::vector<uint16_t> expected =
        example::reference_output(network, grid, phase, rig.input);
    // The tolerance tells one phase's output from another's.
    EXPECT_GT(example::difference_between(rig.output, expected).largest, 10 * example::kTolerance);
    executor->queue(phase);
    executor->check_guards();
    ASSERT_EQ(rig.output.size(), expected.size());
    EXPECT_LT(example::difference_between(rig.output, expected).largest, example::kTolerance)
        << "in phase " << phase;
  }
}

TEST(ExamplePackages, MMatchesItsReference) {
  expect_reference_output(preset_m(), {90, 40}, "swin_dec2", {0, 1});
}

// K's smallest grid is 256 x 256.
TEST(SlowExamplePackages, KMatchesItsReference) {
  expect_reference_output(preset_k(), {256, 256}, "dltss_pwin_dec5_layer", {1, 4});
}

}  // namespace
}  // namespace outboard::layer_package
