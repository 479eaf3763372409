// vulkan_frames: runs an upscaler or an example package on buffers that Vulkan exports, with each
// kind of synchronisation, and compares every phase with a reference from the CPU.
#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <future>

#include "layer_package/reference.h"
#include "layer_package/writer.h"
#include "models/layer_package/package.h"
#include "vulkan_frames/shared_frame.h"

namespace vulkan {
namespace {

namespace example = outboard::example;
namespace packages = outboard::layer_package;
using Bytes = std::vector<std::byte>;

constexpr const char* kUsage = R"(usage:
  vulkan_frames upscale MODEL WxH [DEVICE]
  vulkan_frames package FOLDER WxH [DEVICE]
DEVICE is Outboard's name for Vulkan's GPU, such as gpu:0. NVIDIA's are found without it.)";

constexpr int kNoGpuStatus = 77;
// How many frames are queued at once. Odd numbers meet every phase of 2 or 8.
constexpr std::array<size_t, 2> kBursts = {1, 3};

/// An input, and how far from right an output of some phase is.
struct Trial {
  Bytes input;
  std::function<float(size_t phase, std::span<const std::byte> output)> error_of;
  float tolerance = 0;
};

// Rings that grow finer, in RGBA.
Bytes test_picture(uint32_t width, uint32_t height) {
  Bytes pixels;
  for (uint32_t y = 0; y < height; ++y) {
    for (uint32_t x = 0; x < width; ++x) {
      const double ring = (1.0 * x * x + 1.0 * y * y) / (4.0 * (width + height));
      for (int channel = 0; channel < 4; ++channel)
        pixels.push_back(static_cast<std::byte>(std::lround(128 + 100 * std::sin(ring + channel))));
    }
  }
  return pixels;
}

Trial upscaler_trial(outboard_frame_work work, const outboard_frame_shape& shape) {
  Bytes input = test_picture(work.width, work.height);
  Bytes expected(shape.output_bytes);
  work.flags = OUTBOARD_UPSCALE_F32;
  const outboard_frame_options on_cpu{.size = sizeof on_cpu, .device = "cpu"};
  outboard_frame frame{};
  require_ok(outboard_frame_create(&work, &on_cpu, &frame));
  require_ok(outboard_frame_write(frame, input.data(), input.size()));
  require_ok(outboard_frame_launch(frame, 0, 0));
  require_ok(outboard_frame_read(frame, expected.data(), expected.size()));
  require_ok(outboard_frame_free(frame));
  const auto levels_off = [expected](size_t /*phase*/, std::span<const std::byte> output) {
    int most = 0;
    for (size_t i = 0; i < expected.size(); ++i)
      most = std::max(most, std::abs(static_cast<int>(output[i]) - static_cast<int>(expected[i])));
    return static_cast<float>(most);
  };
  return {std::move(input), levels_off, 2};
}

Trial package_trial(const outboard_frame_work& work, const outboard_frame_shape& shape) {
  const packages::Network network = packages::read_package(work.package).network;
  const packages::Extent grid{static_cast<int32_t>(shape.input_width),
                              static_cast<int32_t>(shape.input_height)};
  const std::vector<uint16_t> tokens = example::random_tokens(grid);
  std::vector<std::shared_future<std::vector<uint16_t>>> expected(shape.phases);
  for (size_t phase = 0; phase < expected.size(); ++phase) {
    expected[phase] = std::async(std::launch::async, [=] {
      return example::reference_output(network, grid, static_cast<int>(phase), tokens);
    });
  }
  const auto difference = [expected](size_t phase, std::span<const std::byte> output) {
    const std::vector<uint16_t>& right = expected[phase].get();
    const std::span found(reinterpret_cast<const uint16_t*>(output.data()), right.size());
    return example::difference_between(found, right).largest;
  };
  const std::span input = std::as_bytes(std::span(tokens));
  return {{input.begin(), input.end()}, difference, example::kTolerance};
}

bool matches(Gpu& gpu, const outboard_frame_work& work, const Sharing& sharing,
             const Trial& trial) {
  SharedFrame frame(gpu, work, sharing);
  float worst = 0;
  const size_t phases = sharing.shape.phases;
  for (size_t step = 0, launched = 0; step < kBursts.size() * phases; ++step) {
    const size_t burst = kBursts.at(step / phases);
    const std::span mapped = frame.process(trial.input, burst);
    launched += burst;
    const Bytes output(mapped.begin(), mapped.end());  // Mapped memory is slow to read in pieces.
    const size_t phase = (launched - 1) % phases;
    const float error = trial.error_of(phase, output);
    if (error > trial.tolerance) fmt::print("\n  phase {} is off by {}", phase, error);
    worst = std::max(worst, error);
  }
  fmt::print(" {} phases, {:.3f} ms a frame, off by at most {:.3g} of {} allowed\n", phases,
             frame.last_milliseconds(), worst, trial.tolerance);
  return worst <= trial.tolerance;
}

bool matches_with_each_sync(Gpu& gpu, const outboard_frame_work& work, Sharing sharing,
                            const Trial& trial) {
  bool all = true;
  for (const auto& [sync, name] : {std::pair{Sync::host, "waits on the host"},
                                   {Sync::binary, "binary semaphores"},
                                   {Sync::timeline, "timeline semaphores"}}) {
    sharing.sync = sync;
    sharing.dedicated = sync == Sync::binary;
    fmt::print("{}{}:", name, sharing.dedicated ? ", dedicated memory" : "");
    if (sync != Sync::host && !gpu.exports_semaphores()) {
      fmt::print(" skipped, as Vulkan exports none\n");
      continue;
    }
    try {
      all = matches(gpu, work, sharing, trial) && all;
    } catch (const Refusal& refusal) {
      if (sync == Sync::host || refusal.status != OUTBOARD_UNSUPPORTED) throw;
      fmt::print(" skipped, as {}\n", refusal.what());
    }
  }
  return all;
}

bool refuses_small_buffers(Gpu& gpu, const outboard_frame_work& work, Sharing sharing) {
  sharing.sync = Sync::host;
  sharing.shape.output_bytes /= 2;
  try {
    const SharedFrame frame(gpu, work, sharing);
    fmt::print("half an output was accepted\n");
    return false;
  } catch (const Refusal& refusal) {
    if (std::strstr(refusal.what(), "no GPU here") != nullptr) throw NoGpu(refusal.what());
    fmt::print("half an output: {}\n", refusal.what());
    return refusal.status == OUTBOARD_INVALID_ARGUMENT &&
           std::strstr(refusal.what(), "too small") != nullptr;
  }
}

bool run_trials(std::span<char*> words) {
  const std::string_view verb = words.size() == 3 || words.size() == 4 ? words[0] : "";
  if (verb != "upscale" && verb != "package") throw std::invalid_argument(kUsage);
  const packages::Extent size = packages::parse_extent(words[2]);
  outboard_frame_work work{.size = sizeof work,
                           .width = static_cast<uint32_t>(size.width),
                           .height = static_cast<uint32_t>(size.height)};
  (verb == "upscale" ? work.model : work.package) = words[1];

  Gpu gpu;
  Sharing sharing{.device = words.size() == 4 ? words[3] : nullptr,
                  .shape = {.size = sizeof(outboard_frame_shape)}};
  require_ok(outboard_frame_describe(&work, &sharing.shape));
  const outboard_frame_shape& shape = sharing.shape;
  fmt::print("{} on {}: {} x {} to {} x {}\n", words[1], gpu.name(), shape.input_width,
             shape.input_height, shape.output_width, shape.output_height);
  const bool refused = refuses_small_buffers(gpu, work, sharing);
  const Trial trial = verb == "upscale" ? upscaler_trial(work, shape) : package_trial(work, shape);
  return matches_with_each_sync(gpu, work, sharing, trial) && refused;
}

}  // namespace
}  // namespace vulkan

int main(int argc, char** argv) {
  try {
    return vulkan::run_trials({argv + 1, argv + argc}) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "%s\n", error.what());
    if (dynamic_cast<const vulkan::NoGpu*>(&error) != nullptr) return vulkan::kNoGpuStatus;
    return dynamic_cast<const std::invalid_argument*>(&error) != nullptr ? 2 : 1;
  }
}
