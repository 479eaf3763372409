// The device's time for one frame of an upscaler, from 8-bit pixels to 8-bit pixels, as JSON.
//
//     upscale_bench MODEL WIDTH HEIGHT [f32]        (OUTBOARD_DEVICE chooses the device)
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <numeric>
#include <random>

#include "device/local_devices.h"
#include "models/swin/frame.h"
#include "runtime/local_workspace.h"

namespace outboard {
namespace {

constexpr int kWarmUpFrames = 3;  // Direct, recorded, replayed.
constexpr size_t kMostFrames = 50;
constexpr double kMostSeconds = 1;

void measure(const std::string& name, swin::Size size, swin::Precision precision) {
  const char* device_name = std::getenv("OUTBOARD_DEVICE");
  auto device = open_local_device(device_name != nullptr ? device_name : "auto").device;
  fmt::print(stderr, "on {}\n", device->info().summary());
  LocalWorkspace workspace(std::make_shared<Engine>(std::move(device)));

  const swin::PixelLayout rgb;
  std::vector<uint8_t> noise(rgb.span_bytes(size));
  std::ranges::generate(noise, std::independent_bits_engine<std::mt19937, 8, uint16_t>(1));
  const OwnedBuffer input(workspace, noise.size());
  input.write<uint8_t>(0, noise);

  const auto opened = std::chrono::steady_clock::now();
  const swin::Model model(workspace, name, precision);
  const OwnedBuffer output(workspace, rgb.span_bytes(size * model.scale()));
  swin::Frame frame(model, size, {input.whole(), rgb}, {output.whole(), rgb});
  frame.launch();
  frame.check();
  const std::chrono::duration<double, std::milli> first = std::chrono::steady_clock::now() - opened;

  for (int i = 1; i < kWarmUpFrames; ++i) frame.launch();
  std::vector<double> seconds;
  while (seconds.size() < kMostFrames &&
         std::reduce(seconds.begin(), seconds.end()) < kMostSeconds) {
    const FenceId start = workspace.fence();
    frame.launch();
    seconds.push_back(workspace.seconds_between(start, workspace.fence()));
  }
  frame.check();
  std::ranges::sort(seconds);
  fmt::print(
      R"({{"model": "{}", "median_ms": {:.3f}, "slowest_ms": {:.3f}, "first_frame_ms": {:.0f}}})"
      "\n",
      model.description(), 1000 * seconds[seconds.size() / 2], 1000 * seconds.back(),
      first.count());
}

}  // namespace
}  // namespace outboard

int main(int count, char** words) {
  using outboard::swin::Precision;
  const std::vector<std::string> arguments(words + 1, words + count);
  const bool exact = arguments.size() == 4 && arguments[3] == "f32";
  if (arguments.size() != 3 && !exact) {
    fmt::print(stderr, "usage: upscale_bench MODEL WIDTH HEIGHT [f32]\n");
    return 2;
  }
  try {
    outboard::measure(arguments[0], {std::stoll(arguments[1]), std::stoll(arguments[2])},
                      exact ? Precision::f32 : Precision::fast);
  } catch (const std::exception& error) {
    fmt::print(stderr, "upscale_bench: {}\n", error.what());
    return 1;
  }
  return 0;
}
