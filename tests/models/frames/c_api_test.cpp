#include <outboard/frame.h>

#include <thread>

#include "formats/scratch_folder.h"
#include "formats/writers.h"
#include "layer_package/writer.h"
#include "models/swin/made_models.h"
#include "server/loopback.h"

namespace outboard {
namespace {

testing::AssertionResult fails_with(outboard_status found, std::string_view words,
                                    outboard_status expected = OUTBOARD_INVALID_ARGUMENT) {
  const std::string_view message = outboard_last_error();
  return testing::AssertionResult(found == expected && message.find(words) != message.npos)
         << "status " << found << ": " << message;
}

#define ASSERT_OK(call) ASSERT_EQ(call, OUTBOARD_OK) << outboard_last_error()

class FrameApi : public Loopback {
 public:
  ~FrameApi() override { outboard_frame_free(frame); }

 protected:
  using Pixels = std::vector<uint8_t>;

  std::string saved(const swin::MadeModel& made) {
    return folder.write("model.safetensors", formats::safetensors_file(made.file.tensors));
  }
  void choose_package() {
    example::write_package(layer_package::preset_k(), folder.path());
    work = {.size = sizeof work, .package = folder.path().c_str(), .width = 1920, .height = 1080};
  }
  outboard_status create() { return outboard_frame_create(&work, &options, &frame); }

  formats::ScratchFolder folder;
  std::string model = saved(swin::MadeModel::repeating(2));
  outboard_frame_work work{.size = sizeof work,
                           .model = model.c_str(),
                           .width = 2,
                           .height = 1,
                           .input_format = OUTBOARD_PIXELS_RGB8,
                           .output_format = OUTBOARD_PIXELS_BGRA8,
                           .output_pitch = 20};
  outboard_frame_options options{.size = sizeof options, .device = "cpu"};
  outboard_frame_shape shape{.size = sizeof shape};
  outboard_frame frame{};

  const Pixels input = {1, 2, 3, 40, 50, 60};
  const Pixels expected = {3, 2, 1, 255, 3, 2, 1, 255, 60, 50, 40, 255, 60, 50, 40, 255, 7, 7, 7, 7,
                           3, 2, 1, 255, 3, 2, 1, 255, 60, 50, 40, 255, 60, 50, 40, 255};
};

TEST_F(FrameApi, UpscalesHereAndOnAServer) {
  const std::string remote = server->address();
  for (const char* device : {"cpu", remote.c_str()}) {
    options.device = device;
    ASSERT_OK(create());
    ASSERT_OK(outboard_frame_get_shape(frame, &shape));
    EXPECT_EQ(std::tie(shape.input_bytes, shape.output_width, shape.output_height,
                       shape.output_bytes, shape.phases),
              std::tuple(6, 4, 2, 36, 1));
    Pixels output(shape.output_bytes, 7);
    int32_t done = 0;
    double milliseconds = 0;
    ASSERT_OK(outboard_frame_write(frame, input.data(), input.size()));
    ASSERT_OK(outboard_frame_launch(frame, 0, 0));
    ASSERT_OK(outboard_frame_wait_for(frame, UINT64_MAX, &done));
    ASSERT_OK(outboard_frame_last_milliseconds(frame, &milliseconds));
    ASSERT_OK(outboard_frame_read(frame, output.data(), output.size()));
    EXPECT_EQ(done, 1);
    EXPECT_GT(milliseconds, 0);
    EXPECT_EQ(output, expected);
    ASSERT_OK(outboard_frame_free(frame));
  }
}

TEST_F(FrameApi, UpscalesInTheCallersMemoryIfThatIsLargeEnough) {
  alignas(16) std::array<uint8_t, 52> memory{};
  memory.fill(7);
  std::ranges::copy(input, memory.begin());
  const outboard_frame_memory from{.size = sizeof from, .address = memory.data(), .bytes = 6};
  outboard_frame_memory to{.size = sizeof to, .address = memory.data(), .bytes = 51, .offset = 16};
  options.input = &from;
  options.output = &to;
  EXPECT_TRUE(fails_with(create(), "output is too small: it has 35 bytes, and 4 x 2 needs 36"));
  EXPECT_EQ(frame.id, 0);
  to.bytes = 15;
  EXPECT_TRUE(fails_with(create(), "the offset of `output` is 16"));
  to = {.size = sizeof to, .bytes = memory.size(), .offset = 16};
  EXPECT_TRUE(fails_with(create(), "`output` needs an address, or a descriptor"));
  to.address = memory.data();
  ASSERT_OK(create());
  ASSERT_OK(outboard_frame_launch(frame, 0, 0));
  ASSERT_OK(outboard_frame_wait(frame));
  EXPECT_EQ(Pixels(memory.begin() + 16, memory.end()), expected);
  ASSERT_OK(outboard_frame_free(frame));
}

TEST_F(FrameApi, ReportsAModelThatOverflows) {
  swin::MadeModel made = swin::MadeModel::doubling();
  made.fill("norm", 3e38F);
  saved(made);
  ASSERT_OK(create());
  ASSERT_OK(outboard_frame_launch(frame, 0, 0));
  EXPECT_TRUE(fails_with(outboard_frame_wait(frame), "the model overflowed"));
}

TEST_F(FrameApi, DescribesBothKindsWithoutAGpu) {
  ASSERT_OK(outboard_frame_describe(&work, &shape));
  EXPECT_EQ(shape.output_bytes, expected.size());
  choose_package();
  ASSERT_OK(outboard_frame_describe(&work, &shape));
  EXPECT_EQ(std::tie(shape.input_width, shape.input_height, shape.input_bytes, shape.output_bytes,
                     shape.phases),
            std::tuple(480, 288, 480 * 288 * 32, 480 * 288 * 80, 8));
}

TEST_F(FrameApi, PackagesAndImportsNeverGoToAServer) {
  const std::string remote = server->address();
  options.device = remote.c_str();
  const outboard_frame_semaphore semaphore{.size = sizeof semaphore, .descriptor = 9};
  options.input_ready = &semaphore;
  EXPECT_TRUE(fails_with(create(), "can be imported only on a device of", OUTBOARD_UNSUPPORTED));
  options.input_ready = nullptr;
  choose_package();
  EXPECT_TRUE(fails_with(create(), "native code that runs only on", OUTBOARD_UNSUPPORTED));
}

TEST_F(FrameApi, WrongWorkIsRefused) {
  const outboard_frame_work right = work;
  const auto with = [&](auto member, auto value) {
    work = right;
    work.*member = value;
    return create();
  };
  using Work = outboard_frame_work;
  EXPECT_TRUE(fails_with(with(&Work::size, 0U), "sizeof"));
  EXPECT_TRUE(fails_with(with(&Work::width, 0U), "0 x 1"));
  EXPECT_TRUE(fails_with(with(&Work::height, 100'000U), "2 x 100000"));
  EXPECT_TRUE(fails_with(with(&Work::input_format, 9), "9 is not a pixel format"));
  EXPECT_TRUE(fails_with(with(&Work::output_pitch, 15U), "15 bytes apart"));
  EXPECT_TRUE(fails_with(with(&Work::input_pitch, UINT64_MAX), "bytes apart"));
  EXPECT_TRUE(fails_with(with(&Work::package, "here"), "not both"));
  EXPECT_TRUE(fails_with(with(&Work::flags, 2U), "does not know", OUTBOARD_UNSUPPORTED));
  EXPECT_TRUE(fails_with(with(&Work::memory_limit, 1U), "the limit is", OUTBOARD_OUT_OF_MEMORY));
  const std::array<uint8_t, 16> uuid{1};
  options.device_uuid = uuid.data();
  EXPECT_TRUE(fails_with(with(&Work::flags, 0U), "not both"));
  options.device = nullptr;
  EXPECT_TRUE(fails_with(create(), "no GPU here has", OUTBOARD_DEVICE_FAILURE));
}

TEST_F(FrameApi, NullPointersAndStaleHandlesAreErrors) {
  EXPECT_TRUE(fails_with(outboard_frame_create(nullptr, nullptr, &frame), "`work` is null"));
  EXPECT_TRUE(fails_with(outboard_frame_create(&work, nullptr, nullptr), "`frame` is null"));
  ASSERT_OK(create());
  EXPECT_TRUE(fails_with(outboard_frame_write(frame, nullptr, 6), "null"));
  EXPECT_TRUE(fails_with(outboard_frame_done(frame, nullptr), "null"));
  EXPECT_TRUE(fails_with(outboard_frame_get_phase(frame, nullptr), "null"));
  EXPECT_TRUE(fails_with(outboard_frame_set_phase(frame, 1), "no phase 1"));
  std::thread launcher([&] {
    while (outboard_frame_launch(frame, 0, 0) == OUTBOARD_OK) continue;
  });
  EXPECT_EQ(outboard_frame_free(frame), OUTBOARD_OK);
  launcher.join();
  EXPECT_TRUE(fails_with(outboard_frame_wait(frame), "freed", OUTBOARD_INVALID_HANDLE));
}

}  // namespace
}  // namespace outboard
