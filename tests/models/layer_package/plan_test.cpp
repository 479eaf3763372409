#include "models/layer_package/sample_package.h"
#include "support/expect.h"

namespace outboard::layer_package {
namespace {

using check::refuses;

std::string shown(Extent extent) { return fmt::format("{} x {}", extent.width, extent.height); }
std::string grid_of(const PlannedLaunch& launch) {
  return fmt::format("{} x {}", launch.grid.x, launch.grid.y);
}

TEST(LaunchPlan, SmallPicturesOfKShareTheLeastGrid) {
  const SamplePackage package(preset_k());
  for (const int32_t side : {256, 1024}) {
    const LaunchPlan plan = package.plan({side, side});
    EXPECT_EQ(shown(plan.buffers[kInputBuffer].tokens), "256 x 256");
    EXPECT_EQ(grid_of(plan.phases[0][0]), "33 x 33");
    EXPECT_EQ(grid_of(plan.phases[0][4]), "3 x 2");
  }
}

TEST(LaunchPlan, KAt1080p) {
  const LaunchPlan plan = SamplePackage(preset_k()).plan({1920, 1080});
  ASSERT_EQ(plan.phases.size(), 8);
  EXPECT_EQ(shown(plan.buffers[kInputBuffer].tokens), "480 x 288");
  EXPECT_EQ(grid_of(plan.phases[0][0]), "61 x 37");
  EXPECT_EQ(shown(plan.phases[0][3].tokens), "60 x 36");
  EXPECT_EQ(grid_of(plan.phases[0][3]), "8 x 5");
  EXPECT_EQ(shown(plan.phases[1][4].tokens), "30 x 18");
  EXPECT_EQ(grid_of(plan.phases[1][4]), "5 x 3");
  EXPECT_EQ(shown(plan.phases[4][5].tokens), "15 x 9");
  EXPECT_EQ(grid_of(plan.phases[4][5]), "3 x 2");
  EXPECT_EQ(plan.phases[0][0].block, (Dimensions{32, 1, 4}));
}

TEST(LaunchPlan, KAt2160p) {
  const LaunchPlan plan = SamplePackage(preset_k()).plan({3840, 2160});
  EXPECT_EQ(shown(plan.buffers[kInputBuffer].tokens), "960 x 544");
  EXPECT_EQ(grid_of(plan.phases[0][0]), "121 x 69");
  EXPECT_EQ(plan.buffers[kInputBuffer].bytes, 16'711'680);
  EXPECT_EQ(plan.buffers[kOutputBuffer].bytes, 41'779'200);
}

TEST(LaunchPlan, MAt720p) {
  const LaunchPlan plan = SamplePackage(preset_m()).plan({1280, 720});
  ASSERT_EQ(plan.phases.size(), 2);
  EXPECT_EQ(shown(plan.buffers[kInputBuffer].tokens), "640 x 368");
  EXPECT_EQ(plan.phases[0][0].shift, (Shift{0, 0}));
  EXPECT_EQ(grid_of(plan.phases[0][0]), "80 x 46");
  EXPECT_EQ(grid_of(plan.phases[1][0]), "81 x 46");
  EXPECT_EQ(shown(plan.phases[0][3].tokens), "160 x 92");
  EXPECT_EQ(plan.phases[0][3].shift, (Shift{4, 4}));
  EXPECT_EQ(plan.phases[1][3].shift, (Shift{6, 4}));
  EXPECT_EQ(grid_of(plan.phases[0][3]), "21 x 12");
  EXPECT_EQ(grid_of(plan.phases[1][3]), "21 x 12");
}

TEST(LaunchPlan, EachLevelOfKDoublesTheShiftsOfTheOneInside) {
  const LaunchPlan plan = SamplePackage(preset_k()).plan({256, 256});
  std::string innermost;
  for (const std::vector<PlannedLaunch>& phase : plan.phases) {
    Shift shift = phase[5].shift;
    innermost += fmt::format("{},{} ", shift.x, shift.y);
    for (int level = 1; level <= 5; ++level) {
      shift = {(2 * shift.x + 4) % 8, (2 * shift.y + 4) % 8};
      EXPECT_EQ(phase[5 - level].shift, shift);
      EXPECT_EQ(phase[5 + level].shift, shift);
    }
  }
  EXPECT_EQ(innermost, "0,2 5,6 4,0 1,4 7,5 2,1 3,7 6,3 ");
}

TEST(LaunchPlan, PostStepsHaveFixedGrids) {
  const SamplePackage package(preset_m());
  CodeImage code = sample_code("swin_enc2", 2);
  code.globals.insert({{"d4r_grid_y", u32(7)},
                       {"d4r_block_z", u32(2)},
                       {"d4r_post1_grid_x", u32(0)},
                       {"d4r_post2_grid_x", u32(9)},
                       {"d4r_post2_grid_y", u32(3)},
                       {"d4r_post2_block_x", u32(16)},
                       {"d4r_post2_block_y", u32(4)},
                       {"d4r_post2_block_z", u32(2)}});
  package.write_code("swin_enc2", code);
  for (const Extent size : {Extent{1, 1}, Extent{8192, 8192}}) {
    const std::vector<PlannedLaunch> phase = package.plan(size).phases[1];
    ASSERT_EQ(phase.size(), 12);
    EXPECT_EQ(phase[1].grid, (Dimensions{5, 7}));
    EXPECT_EQ(phase[1].block, (Dimensions{32, 1, 2}));
    EXPECT_EQ(phase[2].entry, "swin_enc2_post1");
    EXPECT_EQ(phase[2].grid, (Dimensions{5, 1}));
    EXPECT_EQ(phase[2].block, (Dimensions{32, 1, 1}));
    EXPECT_EQ(phase[3].grid, (Dimensions{9, 3}));
    EXPECT_EQ(phase[3].block, (Dimensions{16, 4, 2}));
  }
}

TEST(LaunchPlan, ParameterBlocksHaveThePresetsLayouts) {
  const auto words_of = [](const Preset& preset, size_t layer) {
    std::vector<std::byte*> buffers(preset.buffers.size());
    for (uintptr_t index = 0; index < buffers.size(); ++index)
      buffers[index] = reinterpret_cast<std::byte*>(100 + index);
    const std::vector<std::byte> block = parameter_block(preset, {layer, "", {16, 32}, {1, 2}},
                                                         reinterpret_cast<std::byte*>(99), buffers);
    std::vector<uint32_t> words(block.size() / sizeof(uint32_t));
    std::memcpy(words.data(), block.data(), block.size());
    return words;
  };
  const auto padded = [](std::vector<uint32_t> words, size_t bytes) {
    words.resize(bytes / sizeof(uint32_t));
    return words;
  };
  EXPECT_EQ(words_of(preset_m(), 0), padded({99, 0, 1, 2, 16, 32, 100, 0, 0, 0, 102, 0, 103}, 88));
  EXPECT_EQ(words_of(preset_m(), 9), padded({99, 0, 1, 2, 16, 32, 105, 0, 102, 0, 101}, 88));
  EXPECT_EQ(words_of(preset_k(), 0),
            padded({16, 32, 100, 0, 0, 0, 102, 0, 112, 0, 0, 0, 0, 0, 1, 2, 99}, 176));
  EXPECT_EQ(words_of(preset_k(), 10),
            padded({16, 32, 111, 0, 112, 0, 101, 0, 0, 0, 0, 0, 0, 0, 1, 2, 99}, 176));
}

TEST(LaunchPlan, SizesOutOfRangeAreRefused) {
  for (const int32_t side : {INT32_MIN, -1, 0, 8193, INT32_MAX}) {
    EXPECT_TRUE(refuses([&] { preset_m().base_grid({side, 720}); }, "within 1 to 8192"));
    EXPECT_TRUE(refuses([&] { preset_k().base_grid({1920, side}); }, "within 256 to 8192"));
  }
  EXPECT_TRUE(refuses([] { preset_k().base_grid({255, 256}); }, "not 255 x 256"));
  EXPECT_EQ(shown(preset_m().base_grid({1, 33})), "16 x 32");
  EXPECT_EQ(shown(preset_k().base_grid({8192, 1025})), "2048 x 288");
}

TEST(LaunchPlan, SizesAreReadAsPeopleTypeThem) {
  EXPECT_EQ(shown(parse_extent("1920x1080")), "1920 x 1080");
  EXPECT_EQ(shown(parse_extent("640X480")), "640 x 480");
  for (const char* text : {"", "1920", "x", "1920x", "1x2x3", "4294967297x1", "1080p"})
    EXPECT_TRUE(refuses([&] { parse_extent(text); }, "is not a size")) << text;
}

}  // namespace
}  // namespace outboard::layer_package
