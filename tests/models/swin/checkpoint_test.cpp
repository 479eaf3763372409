// Which checkpoints load, and what is said of the others.
#include <cmath>

#include "client/open_workspace.h"
#include "formats/writers.h"
#include "models/swin/made_models.h"
#include "support/expect.h"

namespace outboard::swin {
namespace {

// The layers as their definitions say, one value at a time.
class PlainLayers {
 public:
  explicit PlainLayers(const MadeModel& made) : made_(made) {}

  Map convolve(const std::string& name, const Map& in, float leak = 1) const {
    const std::vector<float> weight = made_.values(name + ".weight");
    const std::vector<float> bias = made_.values(name + ".bias");
    const int64_t reach = made_.file.tensors.at(name + ".weight").shape[2] / 2;
    return make(in.size, std::ssize(bias), [&](int64_t x, int64_t y, int64_t filter) {
      const float* tap = &weight[filter * weight.size() / bias.size()];
      float sum = bias[filter];
      for (int64_t channel = 0; channel < in.channels; ++channel) {
        for (int64_t v = y - reach; v <= y + reach; ++v) {
          for (int64_t u = x - reach; u <= x + reach; ++u, ++tap) {
            if (u >= 0 && v >= 0 && u < in.size.width && v < in.size.height)
              sum += *tap * in.values[in.index(u, v, channel)];
          }
        }
      }
      return sum > 0 ? sum : leak * sum;
    });
  }

  static Map shuffle(const Map& in, int r) {
    return make(in.size * r, in.channels / r / r, [&](int64_t x, int64_t y, int64_t channel) {
      return in.values[in.index(x / r, y / r, (channel * r + y % r) * r + x % r)];
    });
  }

  static Map repeat(const Map& in) {
    return make(in.size * 2, in.channels, [&](int64_t x, int64_t y, int64_t channel) {
      return in.values[in.index(x / 2, y / 2, channel)];
    });
  }

  static Map add_mean(Map map, float sign) {
    constexpr std::array kMean{0.4488F, 0.4371F, 0.4040F};
    for (size_t i = 0; i < map.values.size(); ++i) map.values[i] += sign * kMean[i % 3];
    return map;
  }

  // Of a model with "3conv", whose blocks add nothing.
  Map body(const Map& picture) const {
    const Map shallow = convolve("conv_first", add_mean(picture, -1));
    const Map x = norm("patch_embed.norm", shallow);
    return sum(shallow, three("conv_after_body", norm("norm", sum(x, three("layers.0.conv", x)))));
  }

 private:
  static Map make(Size size, int64_t channels,
                  const std::function<float(int64_t, int64_t, int64_t)>& value) {
    Map map{size, channels};
    for (int64_t i = 0; i < std::ssize(map.values); ++i)
      map.values[i] = value(i / channels % size.width, i / channels / size.width, i % channels);
    return map;
  }

  static Map sum(Map a, const Map& b) {
    for (size_t i = 0; i < a.values.size(); ++i) a.values[i] += b.values[i];
    return a;
  }

  Map three(const std::string& name, const Map& in) const {
    return convolve(name + ".4", convolve(name + ".2", convolve(name + ".0", in, 0.2F), 0.2F));
  }

  Map norm(const std::string& name, const Map& in) const {
    const std::vector<float> weight = made_.values(name + ".weight");
    const std::vector<float> bias = made_.values(name + ".bias");
    return make(in.size, in.channels, [&](int64_t x, int64_t y, int64_t channel) {
      const std::span token(&in.values[in.index(x, y, 0)], in.channels);
      const auto count = static_cast<float>(in.channels);
      float mean = 0;
      float variance = 0;
      for (const float value : token) mean += value / count;
      for (const float value : token) variance += (value - mean) * (value - mean) / count;
      return (token[channel] - mean) / std::sqrt(variance + 1e-5F) * weight[channel] +
             bias[channel];
    });
  }

  const MadeModel& made_;
};

class SwinHeads : public testing::Test {
 protected:
  static constexpr int64_t kFeatures = 8;

  SwinHeads() {
    for (const char* layer : {"0.attn.proj", "0.mlp.fc2", "1.attn.proj", "1.mlp.fc2"})
      made.fill(std::string("layers.0.residual_group.blocks.") + layer, 0);
    const std::vector<uint8_t> levels = random_bytes(picture.values.size());
    for (size_t i = 0; i < levels.size(); ++i)
      picture.values[i] = static_cast<float>(levels[i]) / 255;
  }

  Map layer(const std::string& name, int64_t count, const Map& in, float leak = 1) {
    made.add_convolution(name, count, in.channels);
    return plain.convolve(name, in, leak);
  }

  Map features() { return layer("conv_before_upsample.0", kFeatures, plain.body(picture), 0.01F); }

  void expect_result(const Map& colours, const std::string& description) {
    const auto workspace = open_workspace(test_device());
    const Model model(*workspace, made.file, Precision::f32);
    EXPECT_EQ(model.description(), description);
    EXPECT_LT(largest_difference(run_network(model, picture).values,
                                 PlainLayers::add_mean(colours, 1).values),
              1e-5);
  }

  MadeModel made{/*three_convolutions=*/true};
  PlainLayers plain{made};
  Map picture{{16, 8}};
};

TEST_F(SwinHeads, DirectByThree) {
  expect_result(PlainLayers::shuffle(layer("upsample.0", 27, plain.body(picture)), 3),
                "SwinIR x3, 16 channels, 2 blocks");
}

TEST_F(SwinHeads, ShuffleByThree) {
  const Map large = PlainLayers::shuffle(layer("upsample.0", 9 * kFeatures, features()), 3);
  expect_result(layer("conv_last", 3, large), "SwinIR x3, 16 channels, 2 blocks");
}

TEST_F(SwinHeads, ShuffleByEight) {
  Map x = features();
  for (const char* name : {"upsample.0", "upsample.2", "upsample.4"})
    x = PlainLayers::shuffle(layer(name, 4 * kFeatures, x), 2);
  expect_result(layer("conv_last", 3, x), "SwinIR x8, 16 channels, 2 blocks");
}

TEST_F(SwinHeads, NearestByTwo) {
  const Map large = layer("conv_up1", kFeatures, PlainLayers::repeat(features()), 0.2F);
  expect_result(layer("conv_last", 3, layer("conv_hr", kFeatures, large, 0.2F)),
                "SwinIR x2, 16 channels, 2 blocks");
}

class SwinCheckpoint : public testing::Test {
 protected:
  testing::AssertionResult refuses(std::string_view words,
                                   ErrorCode code = ErrorCode::invalid_argument) {
    return check::refuses([&] { Model(*workspace, made.file, Precision::fast); }, words, code);
  }

  const std::string block = "layers.0.residual_group.blocks.1.";
  std::unique_ptr<Workspace> workspace = open_workspace(test_device());
  MadeModel made = MadeModel::doubling();
};

TEST_F(SwinCheckpoint, NeedsEveryTensor) {
  const auto all = made.file.tensors;
  for (const auto& entry : all) {
    made.file.tensors = all;
    made.file.tensors.erase(entry.first);
    EXPECT_THROW(Model(*workspace, made.file, Precision::fast), Error) << entry.first;
  }
  made.file.tensors = all;
  made.file.tensors.erase(block + "mlp.fc2.bias");
  made.file.path = "broken.pth";
  EXPECT_TRUE(refuses("broken.pth: the tensor " + block + "mlp.fc2.bias is missing"));
}

TEST_F(SwinCheckpoint, ChecksEveryExtent) {
  for (auto& [name, tensor] : made.file.tensors) {
    const formats::StoredTensor good = tensor;
    for (size_t axis = 0; axis < good.shape.size(); ++axis) {
      for (const int64_t extent : {int64_t{0}, good.shape[axis] + 1}) {
        formats::Extents shape = good.shape;
        shape[axis] = extent;
        tensor = stored(shape, std::vector<float>(formats::dense_bytes(Type::f32, shape) / 4));
        EXPECT_THROW(Model(*workspace, made.file, Precision::fast), Error) << name << " " << axis;
      }
    }
    tensor = good;
  }
  made.file.tensors[block + "attn.qkv.weight"].shape = {16, 48};
  EXPECT_TRUE(refuses("attn.qkv.weight is [16, 48], and should be [48, 16]"));
}

TEST_F(SwinCheckpoint, RefusesOtherNetworks) {
  made.add_convolution(block + "conv_block.cab.0", 4, 16);
  EXPECT_TRUE(refuses("conv_block.cab.0", ErrorCode::unsupported));
  made = MadeModel();
  made.add_convolution("conv_last", 3, 16);
  EXPECT_TRUE(refuses("does not enlarge", ErrorCode::unsupported));
  made.file.tensors[block + "attn.relative_position_bias_table"] =
      stored({169, 2}, std::vector<float>(338));
  EXPECT_TRUE(refuses("only windows of 8 x 8"));
  made.file.tensors.clear();
  EXPECT_TRUE(refuses("no tensors"));
  made.add_convolution("conv_first", 16, 3);
  made.add_convolution("body.0.rdb1.conv1", 8, 16);
  EXPECT_TRUE(refuses("not NGswin, Swin2SR or SwinIR", ErrorCode::unsupported));
}

TEST_F(SwinCheckpoint, RefusesWeightsThatCannotBeComputedWith) {
  made.set("conv_after_body.weight", 3, 1e6F);
  EXPECT_TRUE(refuses("conv_after_body holds 1000000, which is too large for the fast path"));
  EXPECT_EQ(Model(*workspace, made.file, Precision::f32).scale(), 2);
  made.set("norm.bias", 3, NAN);
  EXPECT_TRUE(refuses("damaged: norm.bias holds NaN"));
}

TEST_F(SwinCheckpoint, LoadsAPthFileAsTrainingLeavesIt) {
  const std::vector<uint8_t> pixels = random_bytes(192);
  const auto expected = upscaled(Model(*workspace, made.file, Precision::f32), {8, 8}, pixels);
  made.file.tensors[block + "attn_mask"] = stored({1}, std::array{-100.0F});
  made.file.tensors[block + "attn.relative_position_index"] = stored({1}, std::array{0.0F});
  std::string members;
  formats::Storages storages;
  for (const auto& [name, tensor] : made.file.tensors) {
    formats::Extents strides(tensor.shape.size(), 1);
    for (size_t axis = strides.size() - 1; axis > 0; --axis)
      strides[axis - 1] = strides[axis] * tensor.shape[axis];
    const std::string key = std::to_string(storages.size());
    members += formats::pickled_text("module." + name) +
               formats::pickled_view("FloatStorage", key, 0, tensor.shape, strides);
    storages[key] = tensor.bytes.text();
  }
  const std::string object = formats::pickled_dictionary(
      formats::pickled_text("params") + formats::pickled_dictionary("") +
      formats::pickled_text("params_ema") + formats::pickled_dictionary(members));
  const formats::TensorFile wrapped =
      formats::parse_tensor_file(formats::shared(formats::pytorch_archive(object, storages)));
  EXPECT_EQ(upscaled(Model(*workspace, wrapped, Precision::f32), {8, 8}, pixels), expected);
}

}  // namespace
}  // namespace outboard::swin
