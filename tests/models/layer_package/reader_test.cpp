#include "models/layer_package/sample_package.h"
#include "support/expect.h"

namespace outboard::layer_package {
namespace {

using check::refuses;
using Name = std::array<char, 32>;

testing::AssertionResult network_is_refused(const std::string& file, std::string_view words) {
  return refuses([&] { parse_network(bytes_of(file)); }, words);
}

testing::AssertionResult package_is_refused(const SamplePackage& package, std::string_view words) {
  return refuses([&] { package.plan({256, 256}); }, words);
}

TEST(Network, RefusesOtherFilesAndCutOffOnes) {
  const std::string file = example::network_file(preset_m());
  EXPECT_TRUE(network_is_refused("D4RMHIP2" + file.substr(8), "not a layer package"));
  EXPECT_TRUE(network_is_refused("D4RKHIP1" + file.substr(8), "10 layers, and preset K has 11"));
  for (const size_t length : {size_t{0}, size_t{15}, size_t{655}, size_t{656}, file.size() - 1})
    EXPECT_TRUE(network_is_refused(file.substr(0, length), "cut off")) << length;
}

TEST(Network, RefusesWeightsOutOfPlace) {
  const std::string file = example::network_file(preset_m());
  const auto with = [&](size_t field, uint64_t value) { return with_field(file, 3, field, value); };
  EXPECT_TRUE(network_is_refused(with(kPositionField, file.size()), "layer 3 (tube): the weights"));
  EXPECT_TRUE(network_is_refused(with(kPositionField, UINT64_MAX), "offset is wrong"));
  EXPECT_TRUE(network_is_refused(with(kLengthField, UINT64_MAX - 100), "offset is wrong"));
  EXPECT_TRUE(network_is_refused(with(kLengthField, 0), "empty"));
  EXPECT_TRUE(network_is_refused(with(kPositionField, 655), "inside the table"));
}

TEST(Network, WeightsMayOverlapAndNeedNoAlignment) {
  const std::string file =
      with_field(example::network_file(preset_m()), 3, kPositionField, uint64_t{657});
  const formats::SharedBytes weights = parse_network(bytes_of(file)).layers[3].weights;
  EXPECT_EQ(weights.text(), file.substr(657, weights.size()));
}

TEST(Network, RefusesDivisorsAndShiftsThatDisagreeWithThePreset) {
  for (const Preset* preset : {&preset_m(), &preset_k()}) {
    const std::string file = example::network_file(*preset);
    for (const uint32_t divisor : {0U, 1U, 8U, UINT32_MAX})
      EXPECT_TRUE(network_is_refused(with_field(file, 2, kDivisorField, divisor), "must be 4"));
    for (const Shift shift : {Shift{-1, 0}, Shift{0, 8}, Shift{INT32_MAX, INT32_MIN}})
      EXPECT_TRUE(network_is_refused(with_field(file, 2, kShiftField, shift), "within 0 to 7"));
  }
  const std::string file = example::network_file(preset_k());
  EXPECT_TRUE(network_is_refused(with_field(file, 4, kShiftField, Shift{4, 4}), "preset's 4,0"));
  EXPECT_TRUE(network_is_refused(with_field(file, 4, kShiftField, Shift{}), "preset's 4,0"));
}

TEST(Network, OnlyKMayLeaveShiftsAndDivisorsUnusedThroughout) {
  const auto blank = [](const Preset& preset) {
    std::string file = example::network_file(preset);
    for (size_t layer = 0; layer < preset.layers.size(); ++layer)
      file = with_field(with_field(file, layer, kShiftField, Shift{}), layer, kDivisorField, 1U);
    return file;
  };
  EXPECT_TRUE(network_is_refused(blank(preset_m()), "the divisor is 1, and must be 2"));
  const SamplePackage package(preset_k());
  package.write("hipnet.bin", blank(preset_k()));
  const PlannedLaunch launch = package.plan({1920, 1080}).phases[0][4];
  EXPECT_EQ(launch.tokens, (Extent{30, 18}));
  EXPECT_EQ(launch.shift, (Shift{4, 0}));
}

TEST(Network, RefusesNamesThatAreUnsafeOrOutOfOrder) {
  const std::string file = example::network_file(preset_m());
  const auto named = [&](const Name& name) { return with_field(file, 1, kNameField, name); };
  for (const Name& name : {Name{""}, Name{"../x"}, Name{"/x"}, Name{"a.b"}, Name{"\x1b[2J"}})
    EXPECT_TRUE(network_is_refused(named(name), "is not letters, digits"));
  EXPECT_TRUE(network_is_refused(named({"swin_dec2"}), "out of order"));
  EXPECT_TRUE(network_is_refused(with_field(named({"a"}), 0, kNameField, Name{"a"}),
                                 "also that of layer 0"));
  Name full{};
  full.fill('n');
  EXPECT_EQ(parse_network(bytes_of(named(full))).layers[1].name, std::string(32, 'n'));
  EXPECT_TRUE(network_is_refused(with_field(example::network_file(preset_k()), 1, kNameField, full),
                                 "must be 'dltss_pwin_enc1_layer'"));
}

TEST(Manifest, RefusesWhatItWouldOtherwiseIgnore) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({})", "lacks 'version'"},
      {R"({"version": 2})", "of version 2"},
      {R"({"version": 1, "sparebytes": 0})", "'sparebytes' is not one of"},
      {R"({"version": 1, "spare_bytes": 0, "spare_bytes": 1})", "twice"},
      {R"({"version": 1, "spare_bytes": 4097})", "within 0 to 4096"},
      {R"({"version": 1, "input_token_bytes": "32"})", "not an integer"},
      {R"({"version": 1, "weight_bytes": [1]})", "a list"},
      {R"({"version": 1, "sha256": {"a": "12"}})", "64 hexadecimal digits"},
      {R"({"version": 1)", "cut off"},
  };
  for (const auto& each : cases)
    EXPECT_TRUE(refuses([&] { parse_manifest(each.first); }, each.second)) << each.first;
}

TEST(Manifest, IsNeededOnlyWhereThePresetLeavesTokensOpen) {
  const SamplePackage m(preset_m());
  remove(m.path() / "manifest.json");
  EXPECT_TRUE(package_is_refused(m, "manifest.json: preset M leaves"));
  const SamplePackage k(preset_k());
  remove(k.path() / "manifest.json");
  EXPECT_EQ(k.plan({256, 256}).buffers[kOutputBuffer].bytes, 80 * 256 * 256);
  k.write("manifest.json", R"({"version": 1, "output_token_bytes": 64})");
  EXPECT_TRUE(package_is_refused(k, "must be 80"));
}

TEST(Manifest, CatchesChangedFilesAndWrongLengths) {
  const SamplePackage package(preset_m());
  example::write_package(preset_m(), package.path());
  EXPECT_NO_THROW(package.plan({256, 256}));
  package.write_code("swin_tube", sample_code("swin_tube", 1));
  EXPECT_TRUE(package_is_refused(package, "swin_tube.cubin: it is damaged"));
  package.write("hipnet.bin", package.network() + "!");
  EXPECT_TRUE(package_is_refused(package, "hipnet.bin: it is damaged"));
  package.write("hipnet.bin", with_field(package.network(), 4, kLengthField, uint64_t{100}));
  EXPECT_TRUE(package_is_refused(package, "layer 4 has 100 bytes of weights"));
  package.write_manifest(R"("sha256": {})");
  EXPECT_TRUE(package_is_refused(package, "none for 'hipnet.bin'"));
}

TEST(Checksum, IsPlainSha256) {
  EXPECT_EQ(to_hex(checksum_of(bytes_of("abc"))),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Package, RefusesMissingAndHugeFiles) {
  const SamplePackage package(preset_m());
  const std::filesystem::path code = package.path() / "cuda/swin_dec1.cubin";
  resize_file(code, (uint64_t{64} << 20) + 1);
  EXPECT_TRUE(package_is_refused(package, "may have 64"));
  remove(code);
  EXPECT_TRUE(package_is_refused(package, "swin_dec1.cubin"));
  resize_file(package.path() / "hipnet.bin", uint64_t{2} << 30);
  EXPECT_TRUE(package_is_refused(package, "may have 1"));
  EXPECT_TRUE(refuses([&] { read_package(package.path() / "hipnet.bin"); }, "not a folder"));
}

TEST(CodeFile, RefusesEveryCutAndAnotherVendors) {
  const std::string cubin = sample_cubin(sample_code("n"));
  const CodeImage image = parse_code_file(bytes_of(cubin), DeviceKind::cuda).at(0);
  EXPECT_EQ(image.target, "sm_90");
  EXPECT_EQ(image.kernels, sample_code("n").kernels);
  EXPECT_EQ(image.globals.at("d4r_prep_blocks").value, 3);
  for (size_t length = 4; length < cubin.size(); ++length) {
    ASSERT_TRUE(refuses(
        [&] { parse_code_file(bytes_of(cubin.substr(0, length)), DeviceKind::cuda); }, "cut off"));
  }
  EXPECT_TRUE(refuses([&] { parse_code_file(bytes_of(cubin), DeviceKind::hip); }, "for AMD's"));
  EXPECT_TRUE(
      refuses([] { parse_code_file(bytes_of(".version 8.0"), DeviceKind::cuda); }, "nvcc -cubin"));
}

TEST(CodeFile, KnowsWhichCardsRunATarget) {
  EXPECT_TRUE(runs_on("sm_80", "sm_86"));
  EXPECT_FALSE(runs_on("sm_86", "sm_80"));
  EXPECT_FALSE(runs_on("sm_80", "sm_90"));
  EXPECT_FALSE(runs_on("sm_100", "sm_120"));
  EXPECT_TRUE(runs_on("gfx1030", "gfx1030"));
  EXPECT_FALSE(runs_on("gfx1030", "gfx1031"));
  EXPECT_TRUE(runs_on("gfx10-3-generic", "gfx1031"));
  EXPECT_FALSE(runs_on("gfx11-generic", "gfx1031"));
}

testing::AssertionResult code_is_refused(const CodeImage& code, std::string_view words,
                                         int sharers = 1) {
  return refuses([&] { read_launch_settings(code, "n", sharers); }, words);
}

CodeImage with_global(CodeImage code, const std::string& name, Global global) {
  code.globals[name] = global;
  return code;
}

TEST(LaunchSettings, RefuseGlobalsThatWouldHaveNoEffect) {
  const CodeImage code = sample_code("n", 1);
  for (const char* name : {"d4r_blocks_z", "dr4_block_z", "D4R_GRID_X", "_ZN2ns11d4r_block_zE",
                           "d4r_post2_grid_x", "d4r_block_x"}) {
    EXPECT_TRUE(code_is_refused(with_global(code, name, u32(2)), name));
  }
  EXPECT_TRUE(code_is_refused(with_global(code, "d4r_block_z", {8, 2}), "must be a u32"));
  EXPECT_NO_THROW(read_launch_settings(with_global(code, "d4r_prep_image", {4096, 1}), "n", 1));
  EXPECT_NO_THROW(read_launch_settings(with_global(code, "d4r_prep_used", u32(0)), "n", 1));
}

TEST(LaunchSettings, RefuseEntryPointsThatWouldNeverRun) {
  for (const char* name : {"n_perp", "n_post3", "n_post0", "_Z6n_prep5Block"}) {
    CodeImage code = sample_code("n", 1);
    code.kernels.insert(name);
    EXPECT_TRUE(code_is_refused(code, fmt::format("{} would never run", name)));
  }
  EXPECT_EQ(read_launch_settings(sample_code("n", 8), "n", 1).steps.size(), 9);
  EXPECT_TRUE(code_is_refused(sample_code("n", 9), "n_post9 would never run"));
  EXPECT_TRUE(code_is_refused(sample_code("m"), "no entry point n"));
}

TEST(LaunchSettings, RefuseGridsAndBlocksThatCannotBeLaunched) {
  const auto with = [](const char* name, uint32_t value) {
    return with_global(sample_code("n", 1), name, u32(value));
  };
  EXPECT_TRUE(code_is_refused(with("d4r_grid_x", 0), "does not set d4r_grid_x"));
  EXPECT_TRUE(code_is_refused(with("d4r_prep_blocks", 0), "does not set d4r_prep_blocks"));
  EXPECT_TRUE(code_is_refused(with("d4r_block_z", 33), "32 x 1 x 33 threads"));
  EXPECT_TRUE(code_is_refused(with("d4r_post1_block_y", 1U << 27), "threads"));
  EXPECT_TRUE(code_is_refused(with("d4r_post1_grid_y", 65536), "too large"));
  EXPECT_TRUE(code_is_refused(with("d4r_prep_blocks", UINT32_MAX), "too large"));
}

TEST(LaunchSettings, SlotsAreCountedByTheLayersThatShareTheCode) {
  const CodeImage two_slots = with_global(sample_code("n"), "d4r_prep_key_slots", u32(2));
  EXPECT_TRUE(code_is_refused(two_slots, "3 layers share it", 3));
  EXPECT_NO_THROW(read_launch_settings(two_slots, "n", 2));
  EXPECT_FALSE(read_launch_settings({.kernels = {"tube"}}, "tube", 6).prep);

  const SamplePackage package(preset_m());
  package.write_code("swin_tube",
                     with_global(sample_code("swin_tube"), "d4r_prep_key_slots", u32(5)));
  EXPECT_TRUE(package_is_refused(package, "6 layers share it"));
}

}  // namespace
}  // namespace outboard::layer_package
