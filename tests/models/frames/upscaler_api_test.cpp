#include <gtest/gtest.h>
#include <outboard/models.h>

#include "formats/scratch_folder.h"
#include "formats/writers.h"
#include "models/swin/made_models.h"

namespace outboard {
namespace {

class UpscalerApi : public testing::Test {
 public:
  ~UpscalerApi() override { outboard_upscaler_close(upscaler); }

 protected:
  outboard_status open(uint64_t flags) {
    const outboard_upscaler_options options{.size = sizeof options, .flags = flags};
    return outboard_upscaler_open("cpu", model.c_str(), &options, &upscaler);
  }
  outboard_status upscale(size_t input_bytes, size_t output_bytes) {
    return outboard_upscale(upscaler, &layout, input.data(), input_bytes, output.data(),
                            output_bytes);
  }

  formats::ScratchFolder folder;
  std::string model = folder.write(
      "model.safetensors", formats::safetensors_file(swin::MadeModel::repeating(2).file.tensors));
  outboard_upscaler upscaler{};
  outboard_picture_layout layout{.size = sizeof layout,
                                 .width = 1,
                                 .height = 1,
                                 .input_format = OUTBOARD_PIXELS_RGB16,
                                 .output_format = OUTBOARD_PIXELS_BGRA8,
                                 .output_pitch = 10};
  std::array<uint16_t, 3> input = {1 * 257, 2 * 257, 3 * 257};
  std::vector<uint8_t> output = std::vector<uint8_t>(20, 77);
};

TEST_F(UpscalerApi, ConvertsFormatsAndLeavesGapsAlone) {
  ASSERT_EQ(open(OUTBOARD_UPSCALE_F32), OUTBOARD_OK) << outboard_last_error();
  ASSERT_EQ(upscale(6, 20), OUTBOARD_OK) << outboard_last_error();
  EXPECT_EQ(output, (std::vector<uint8_t>{3, 2, 1, 255, 3, 2, 1, 255, 77, 77,
                                          3, 2, 1, 255, 3, 2, 1, 255, 77, 77}));
}

TEST_F(UpscalerApi, RefusesUnknownFlagsAndShortBuffers) {
  EXPECT_EQ(open(2), OUTBOARD_UNSUPPORTED);
  ASSERT_EQ(open(0), OUTBOARD_OK) << outboard_last_error();
  EXPECT_EQ(upscale(5, 18), OUTBOARD_INVALID_ARGUMENT);
  EXPECT_STREQ(outboard_last_error(), "the input has 5 bytes, and 1 x 1 pixels need 6");
  EXPECT_EQ(upscale(6, 17), OUTBOARD_INVALID_ARGUMENT);
  EXPECT_STREQ(outboard_last_error(), "the output has 17 bytes, and 2 x 2 pixels need 18");
  layout.size = 0;
  EXPECT_EQ(upscale(6, 18), OUTBOARD_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace outboard
