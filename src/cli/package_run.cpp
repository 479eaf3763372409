// `package run`: frames of a layer package on this machine's GPU, timed.

#include <algorithm>
#include <cstdlib>
#include <future>

#include "base/file.h"
#include "base/progress_bar.h"
#include "base/size.h"
#include "cli/json.h"
#include "cli/package_arguments.h"
#include "cli/table.h"
#include "cli/upscale_tasks.h"
#include "client/open_workspace.h"
#include "device/local_devices.h"
#include "formats/mapped_file.h"
#include "models/frames/frame.h"
#include "models/layer_package/pipeline.h"

namespace outboard::cli {
namespace {

class RunPackage final : public Command {
 public:
  Usage usage() override {
    return arguments_.added_to(
        {"package run",
         "Time a package's frames. Its kernels are native code, so run only one that you trust",
         "outboard package run build/examples/packages/k --size 3840x2160",
         {{"device", "DEVICE", "gpu or gpu:N: a package never runs through a server", &device_},
          {"frames", "N", "How many to run, each in the next phase", &frames_},
          {"input", "FILE", "The input's tokens, as they lie in memory (default: zeros)", &input_},
          {"output", "FILE", "Where to write the last frame's tokens", &output_},
          {"force", "", "Replace that file if it exists", &force_},
          {"memory", "SIZE", "The most for weights and activations (default: what is free)",
           &memory_},
          {"timeout", "SECONDS", "Give up on a frame that takes longer", &timeout_}}},
        "The first frame's phase");
  }

  int run() override {
    require(is_local_device_name(device_) && device_ != "cpu",
            "a layer package is native GPU code and runs only in this process, so the device is "
            "gpu or gpu:N, not '{}'",
            device_);
    frame_count_ = parse_number(frames_, "--frames", 1, 1'000'000);
    patience_ = parse_duration(timeout_, "--timeout");
    require(patience_.count() > 0, "--timeout must be more than 0");
    const uint64_t memory_limit = memory_.empty() ? 0 : parse_size(memory_);
    require(force_ || output_.empty() || !std::filesystem::exists(output_),
            "{} exists: add --force to replace it", output_);
    layer_package::Package package = arguments_.read();
    first_phase_ = arguments_.checked_phase(*package.network.preset);
    return run_checked([&] {
      run_frames(std::make_unique<layer_package::PackagePipeline>(
          std::move(package), arguments_.checked_size(), memory_limit));
      return 0;
    });
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kLeastTimeToCreate{5000};

  static double milliseconds_since(Clock::time_point start) {
    return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  }

  std::vector<std::byte> read_input(const layer_package::PackagePipeline& pipeline) const {
    std::vector<std::byte> bytes(pipeline.shape().input.bytes);
    if (input_.empty()) return bytes;
    const layer_package::PlannedBuffer& planned = pipeline.buffers()[layer_package::kInputBuffer];
    const formats::SharedBytes file = formats::map_file(input_);
    require(file.size() == planned.bytes, "{} has {} bytes, and {} x {} tokens are {}", input_,
            file.size(), planned.tokens.width, planned.tokens.height, planned.bytes);
    std::ranges::copy(file, bytes.begin());
    return bytes;
  }

  void run_frames(std::unique_ptr<layer_package::PackagePipeline> pipeline) {
    const uint64_t output_bytes = pipeline->buffers()[layer_package::kOutputBuffer].bytes;
    const std::vector<std::byte> input = read_input(*pipeline);
    if (!output_.empty()) const DraftFile trial(output_);  // Finds a folder that takes no files.
    auto workspace = open_workspace(device_ == "auto" ? "gpu" : device_, Frame::kWorkspace);

    const Clock::time_point start = Clock::now();
    auto creating = std::async(std::launch::async, [&] {
      return std::make_unique<Frame>(std::move(workspace), std::move(pipeline));
    });
    const std::chrono::milliseconds allowed = std::max(patience_, kLeastTimeToCreate);
    if (creating.wait_for(allowed) == std::future_status::timeout)
      abandon("loading and prep steps", allowed);
    const std::unique_ptr<Frame> frame = creating.get();
    const double creation = milliseconds_since(start);
    frame->write_input(input);
    frame->set_phase(first_phase_);
    const std::vector<double> times = time_frames(*frame);

    if (!output_.empty()) {
      std::string output(frame->shape().output.bytes, '\0');
      frame->read_output(std::as_writable_bytes(std::span(output)));
      output.resize(output_bytes);
      write_output(output_, output, force_);
    }
    report(frame->device(), creation, times);
  }

  /// Sorted.
  std::vector<double> time_frames(Frame& frame) {
    std::vector<double> times;
    ProgressBar progress;
    while (times.size() < frame_count_) {
      frame.launch();
      if (!frame.wait_for(patience_)) abandon(fmt::format("frame {}", times.size()), patience_);
      times.push_back(frame.last_milliseconds());
      progress.show("frames", times.size(), frame_count_, std::to_string(times.size()));
    }
    std::ranges::sort(times);
    return times;
  }

  // Only the end of its process stops a kernel, and destructors would wait for it.
  [[noreturn]] static void abandon(std::string_view work, std::chrono::milliseconds allowed) {
    fmt::print(stderr, "outboard: {} did not finish within {} s (see --timeout)\n", work,
               std::chrono::duration<double>(allowed).count());
    std::_Exit(kExitFailure);
  }

  void report(const DeviceInfo& device, double creation, const std::vector<double>& times) const {
    const double median = times[times.size() / 2];
    if (arguments_.json) {
      const Json json = {{"device", device.description},
                         {"creation_milliseconds", creation},
                         {"frames", times.size()},
                         {"median_milliseconds", median},
                         {"least_milliseconds", times.front()},
                         {"most_milliseconds", times.back()}};
      fmt::print("{}\n", json.dump(2));
      return;
    }
    print_rows(
        {{"Device", device.summary()},
         {"Creation", fmt::format("{:.1f} ms", creation)},
         {"A frame", fmt::format("{:.3f} ms on the GPU: the median of {}, from {:.3f} to {:.3f}",
                                 median, times.size(), times.front(), times.back())}});
  }

  PackageArguments arguments_;
  std::string device_ = "gpu";
  std::string frames_ = "200";
  std::string input_;
  std::string output_;
  std::string memory_;
  std::string timeout_ = "10";
  bool force_ = false;

  uint64_t frame_count_ = 0;
  uint32_t first_phase_ = 0;
  std::chrono::milliseconds patience_{};
};

}  // namespace

std::unique_ptr<Command> package_run_command() { return std::make_unique<RunPackage>(); }

}  // namespace outboard::cli
