// Results against those of the authors' networks and of transformers, and the published scores.
#include <fmt/core.h>

#include "client/open_workspace.h"
#include "formats/mapped_file.h"
#include "formats/pictures/files.h"
#include "formats/pictures/scores.h"
#include "models/swin/made_models.h"
#include "server/loopback.h"
#include "support/expect.h"
#include "support/shared_data.h"

namespace outboard::swin {
namespace {

constexpr std::array kSet5{"baby", "bird", "butterfly", "head", "woman"};

std::filesystem::path data(const std::string& name) {
  return check::shared_file("upscale/data/" + name);
}

pictures::Picture read_picture(const std::string& name) {
  pictures::Notes notes;
  return pictures::decode(formats::map_file(data(name)).text(), notes);
}

pictures::Picture enlarged(const Model& model, pictures::Picture picture,
                           const UpscalerOptions& options = {}) {
  picture.bytes = upscaled(model, {picture.width, picture.height}, picture.bytes, options);
  picture.width *= model.scale();
  picture.height *= model.scale();
  return picture;
}

float error_against(const Model& model, const std::string& expected) {
  const formats::TensorFile file = formats::open_tensor_file(data(expected));
  const formats::StoredTensor& input = file.tensors.at("input");
  const Map result = run_network(model, {{input.shape[1], input.shape[0]}, 3, input.to_floats()});
  return largest_difference(result.values, file.tensors.at("output").to_floats());
}

// From transformers' names to the authors', who keep q, k and v in one matrix.
formats::TensorFile under_authors_names(const formats::TensorFile& file) {
  const std::vector<std::pair<std::string, std::string>> renames{
      {"swin2sr.", ""},
      {"first_convolution", "conv_first"},
      {"embeddings.patch_embeddings", "patch_embed"},
      {"projection", "proj"},
      {".layers.", ".residual_group.blocks."},
      {"encoder.stages", "layers"},
      {"layernorm_before", "norm1"},
      {"layernorm_after", "norm2"},
      {"layernorm", "norm"},
      {"attention.output.dense", "attn.proj"},
      {"attention.self", "attn"},
      {"continuous_position_bias_mlp", "cpb_mlp"},
      {"intermediate.dense", "mlp.fc1"},
      {"output.dense", "mlp.fc2"},
      {"query.bias", "q_bias"},
      {"value.bias", "v_bias"},
      {"upsample.conv", "upsample.0"}};
  formats::TensorFile renamed;
  for (auto [key, tensor] : file.tensors) {
    std::string name = key;
    if (name.ends_with("key.weight") || name.ends_with("value.weight")) continue;
    if (const size_t at = name.find("query.weight"); at != std::string::npos) {
      name.resize(at);
      std::vector<float> joined;
      for (const char* part : {"query.weight", "key.weight", "value.weight"})
        std::ranges::copy(file.tensors.at(name + part).to_floats(), std::back_inserter(joined));
      tensor = stored({3 * tensor.shape[0], tensor.shape[1]}, joined);
      name += "qkv.weight";
    }
    for (const auto& [from, to] : renames) {
      if (const size_t at = name.find(from); at != std::string::npos)
        name.replace(at, from.size(), to);
    }
    renamed.tensors[name] = tensor;
  }
  return renamed;
}

class SwinSharedData : public Loopback {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(data(""))) GTEST_SKIP() << data("") << " is missing";
  }

  Model ngswin(int scale, Precision precision) {
    return {*local, data(fmt::format("ngswin/ngswin-x{}.safetensors", scale)).string(), precision};
  }

  std::unique_ptr<Workspace> local = open_workspace(test_device());
  std::unique_ptr<Workspace> remote = open_workspace(address().text());
};

TEST_F(SwinSharedData, TinyModelsAgreeWithTheirOwnPrograms) {
  for (const std::string name :
       {"swin2sr-direct-x2", "swin2sr-shuffle-x4", "swin2sr-nearest-x4", "swinir-direct-x2"}) {
    const std::string folder = data("tiny/" + name).string();
    const std::string expected = "tiny/" + name + "/expected.safetensors";
    const float exact = error_against(Model(*local, folder, Precision::f32), expected);
    const float fast = error_against(Model(*local, folder, Precision::fast), expected);
    fmt::print("{}: off by {:.2g} in f32, {:.2g} on the fast path\n", name, exact, fast);
    EXPECT_LT(exact, 1e-4) << name;
    EXPECT_LT(fast, 2e-2) << name;
    EXPECT_LT(error_against(Model(*remote, folder, Precision::f32), expected), 1e-4) << name;
  }
}

TEST_F(SwinSharedData, Swin2srLoadsUnderItsAuthorsNames) {
  const formats::TensorFile file = formats::open_tensor_file(data("tiny/swin2sr-direct-x2"));
  const Model model(*local, under_authors_names(file), Precision::f32);
  EXPECT_EQ(model.description(), "Swin2SR x2, 20 channels, 4 blocks");
  EXPECT_LT(error_against(model, "tiny/swin2sr-direct-x2/expected.safetensors"), 1e-4);
}

TEST_F(SwinSharedData, AConfigThatChangesTheResultIsRefused) {
  const formats::TensorFile file = formats::open_tensor_file(data("tiny/swin2sr-direct-x2"));
  const std::map<std::string, formats::MetadataValue> changes{{"img_range", 255.0},
                                                              {"window_size", int64_t{7}},
                                                              {"image_size", int64_t{8}},
                                                              {"layer_norm_eps", 1e-6},
                                                              {"hidden_act", "relu"}};
  for (const auto& [key, value] : changes) {
    formats::TensorFile changed = file;
    changed.metadata.at("config." + key) = value;
    EXPECT_TRUE(check::refuses([&] { Model(*local, changed, Precision::f32); },
                               key + " in config.json must be", ErrorCode::unsupported));
  }
}

TEST_F(SwinSharedData, NgswinAgreesWithItsAuthorsNetwork) {
  const Model model = ngswin(2, Precision::f32);
  EXPECT_EQ(model.description(), "NGswin x2, 64 channels, 20 blocks");
  EXPECT_LT(error_against(model, "ngswin/expected-crop-x2.safetensors"), 1e-4);
}

TEST_F(SwinSharedData, NgswinPadsAPictureAsItsAuthorsDoThroughAServer) {
  const Model model(*remote, data("ngswin/ngswin-x2.safetensors").string(), Precision::f32);
  EXPECT_LE(largest_difference(enlarged(model, read_picture("set5/x2/woman.png")).bytes,
                               read_picture("ngswin/expected-woman-x2.png").bytes),
            1);
  const std::vector<uint8_t> dot = upscaled(model, {1, 1}, {200, 100, 50});
  EXPECT_LE(largest_difference(
                dot, std::vector<uint8_t>{200, 100, 50, 200, 100, 50, 200, 100, 50, 200, 100, 50}),
            4);
}

TEST_F(SwinSharedData, NgswinInTilesIsWithinTwoLevelsOfTheWhole) {
  const pictures::Picture tiled =
      enlarged(ngswin(2, Precision::fast), read_picture("set5/x2/butterfly.png"), {.tile = 96});
  EXPECT_LE(largest_difference(tiled.bytes, read_picture("ngswin/expected-butterfly-x2.png").bytes),
            2);
}

class SlowSwinSharedData : public SwinSharedData {
 protected:
  static pictures::Picture reduced(const char* name, int scale) {
    return read_picture(fmt::format("set5/x{}/{}.png", scale, name));
  }

  double set5_psnr(int scale, Precision precision) {
    const Model model = ngswin(scale, precision);
    pictures::Scores mean;
    for (const char* name : kSet5) {
      const pictures::Scores scores =
          pictures::compare(enlarged(model, reduced(name, scale)),
                            read_picture(fmt::format("set5/hr/{}.png", name)), scale);
      mean.psnr += scores.psnr / kSet5.size();
      mean.ssim += scores.ssim / kSet5.size();
    }
    fmt::print("Set5 x{}, {}: {:.3f} dB, SSIM {:.4f}\n", scale,
               precision == Precision::fast ? "fast" : "f32", mean.psnr, mean.ssim);
    return mean.psnr;
  }
};

TEST_F(SlowSwinSharedData, NgswinReachesThePublishedScoresInF32) {
  EXPECT_NEAR(set5_psnr(2, Precision::f32), 38.05, 0.02);
  EXPECT_NEAR(set5_psnr(3, Precision::f32), 34.52, 0.02);
}

TEST_F(SlowSwinSharedData, NgswinReachesThePublishedScoresOnTheFastPath) {
  EXPECT_NEAR(set5_psnr(2, Precision::fast), 38.05, 0.05);
  EXPECT_NEAR(set5_psnr(3, Precision::fast), 34.52, 0.05);
}

TEST_F(SlowSwinSharedData, TilesAreWithinTwoLevelsOnAllOfSet5) {
  for (const int scale : {2, 3}) {
    const Model model = ngswin(scale, Precision::fast);
    for (const char* name : kSet5) {
      const pictures::Picture picture = reduced(name, scale);
      const int64_t tile = picture.width > 160 ? 160 : 96;  // Few tiles, as each takes a second.
      const int levels = largest_difference(enlarged(model, picture, {.tile = tile}).bytes,
                                            enlarged(model, picture).bytes);
      fmt::print("{} x{}: tiled and whole differ by {}\n", name, scale, levels);
      EXPECT_LE(levels, 2) << name;
    }
  }
}

}  // namespace
}  // namespace outboard::swin
