// The table of cases meets only the best instruction set in device_test, and one thread count.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>

#include "check/cases/cases.h"
#include "check/checker.h"
#include "device/cpu/cpu_device.h"

namespace outboard::check {
namespace {

LocalWorkspace workspace_on(const cpu::Options& options) {
  return LocalWorkspace(std::make_shared<Engine>(cpu::open_device(options)));
}

class InstructionSet : public testing::TestWithParam<std::string> {};

TEST_P(InstructionSet, MatchesTheReferenceWithTheSameBitsOnAnyThreadCount) {
  LocalWorkspace reference = workspace_on({.threads = 1, .reference = true});
  LocalWorkspace alone = workspace_on({.threads = 1, .instruction_set = GetParam()});
  LocalWorkspace several = workspace_on({.threads = 3, .instruction_set = GetParam()});
  for (const Case& entry : all_cases()) {
    SCOPED_TRACE(entry.group + ": " + entry.name);
    const Trial trial = entry.trial();
    const std::vector<std::byte> result = LoadedTrial(alone, trial).run();
    ASSERT_EQ(compare(trial, result, LoadedTrial(reference, trial).run()).problem, "");
    const std::vector<std::byte> threaded = LoadedTrial(several, trial).run();
    ASSERT_EQ(std::memcmp(threaded.data(), result.data(), result.size()), 0);
  }
}

TEST_P(InstructionSet, PacksAnyBytesOfEveryFormatTightlyAndWithoutLoss) {
  const auto device = cpu::open_device({.threads = 2, .instruction_set = GetParam()});
  const auto stream = device->create_stream(Priority::normal);
  std::mt19937 random(1);
  for (const TypeInfo& type : all_types()) {
    if (type.block_elements == 1) continue;
    SCOPED_TRACE(type.name);
    const Layout whole_panels = Layout::dense(type.type, {512, 64, 1, 1});
    EXPECT_LE(device->packed_bytes(whole_panels), whole_panels.span_bytes() * 103 / 100);

    const Layout layout = Layout::dense(type.type, {768, 37, 3, 2});
    ASSERT_GT(device->packed_bytes(layout), 0);
    std::vector<std::byte> dense(layout.span_bytes());
    for (std::byte& byte : dense) byte = static_cast<std::byte>(random());
    const Memory packed = device->allocate(device->packed_bytes(layout));
    std::vector<std::byte> restored(dense.size(), kDirty);
    stream->pack(packed.get(), dense.data(), layout);
    stream->unpack(restored.data(), packed.get(), layout);
    EXPECT_TRUE(restored == dense);
  }
}

TEST_P(InstructionSet, DoesNotPackWhatPaddingWouldMoreThanDouble) {
  const auto device = cpu::open_device({.threads = 1, .instruction_set = GetParam()});
  EXPECT_EQ(device->packed_bytes(Layout::dense(Type::q4_0, {4096, 3, 1, 1})), 0);
}

TEST_P(InstructionSet, ANanInTheInputOfAQuantisedProductReachesItsRowAlone) {
  Scene scene(1);
  const ValueId x = scene.input(
      Type::f32, dims(64, 5), Form::dense,
      [](int64_t column, int64_t row) { return column == 40 && row == 2 ? std::nan("") : 1; });
  const ValueId product = scene.store(Op::matmul, {scene.matrix(Type::q4_0, 64, 32), x});
  const Trial trial = scene.finish_trial();
  LocalWorkspace workspace = workspace_on({.threads = 1, .instruction_set = GetParam()});
  const std::vector<std::byte> data = LoadedTrial(workspace, trial).run();
  const std::byte* result = data.data() + trial.graph.values[product].offset;
  for (int i = 0; i < 5 * 32; ++i) {
    EXPECT_EQ(std::isnan(load<float>(result + i * sizeof(float))), i / 32 == 2) << i;
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, InstructionSet, testing::ValuesIn(cpu::instruction_sets()),
                         [](const auto& test) { return test.param; });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(InstructionSet);

TEST(CpuDevice, RefusesAnInstructionSetThatItLacks) {
  EXPECT_THROW(cpu::open_device({.instruction_set = "mmx"}), Error);
}

TEST(CpuDevice, TheReferenceNeitherPacksNorFuses) {
  const auto device = cpu::open_device({.threads = 1, .reference = true});
  EXPECT_TRUE(device->patterns().empty());
  EXPECT_EQ(device->packed_bytes(Layout::dense(Type::q4_k, {512, 64, 1, 1})), 0);
}

}  // namespace
}  // namespace outboard::check
