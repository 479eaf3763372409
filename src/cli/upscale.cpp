#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "base/size.h"
#include "cli/link_arguments.h"
#include "cli/numbers.h"
#include "cli/upscale_report.h"
#include "cli/upscale_video.h"

namespace outboard::cli {
namespace {

class Upscale final : public Command {
 public:
  Usage usage() override {
    return link_.added_to(
        {"upscale",
         "Enlarge a picture, a folder of them or raw video with a Swin model",
         "outboard upscale photo.jpg photo-2x.png",
         {{"model", "MODEL", "A file, a folder or a Hugging Face name; it sets the scale", &model_,
           "OUTBOARD_UPSCALE_MODEL"},
          {"device", "DEVICE", "auto, cpu, gpu, gpu:N or HOST[:PORT]", &device_},
          {"precision", "fast|f32", "fast multiplies in float16", &precision_},
          {"tile-memory", "SIZE", "Device memory for a tile (default: a share of what is free)",
           &tile_memory_},
          {"format", "FORMAT", "png, jpeg or webp (default: as the name says)", &format_},
          {"quality", "1..100",
           "Of JPEG and WebP, which is lossless at 100 (default: 95, or 100 for a lossless WebP)",
           &quality_},
          {"force", "", "Replace output files that exist", &force_},
          {"reference", "PATH", "The original, or a folder of them: print PSNR and SSIM",
           &reference_},
          {"raw", "WxH", "Upscale raw frames of this size from stdin to stdout", &raw_},
          {"pixel-format", "NAME", "Of those: rgb24 (default), rgba, bgra, rgb48le or rgba64le",
           &pixel_format_},
          {"json", "", "Print the report as JSON", &json_}},
         nullptr,
         {{"input", "PATH", "A PNG, JPEG or WebP file, or a folder", &input_, ""},
          {"output", "PATH", "A file or a folder", &output_, ""}}});
  }

  int run() override {
    const UpscalerChoice choice = upscaler_choice();
    std::optional<int> quality;
    if (!quality_.empty()) quality = static_cast<int>(parse_number(quality_, "--quality", 1, 100));
    link_.apply();
    return raw_.empty() ? run_pictures(choice, quality) : run_video(choice);
  }

 private:
  UpscalerChoice upscaler_choice() const {
    const std::vector<std::string> devices = split_device_list(device_);
    require(devices.size() == 1, "a model runs on one device, not '{}'", device_);
    require(precision_ == "fast" || precision_ == "f32", "--precision is fast or f32, not '{}'",
            precision_);
    return {model_,
            devices.front(),
            precision_ == "f32" ? swin::Precision::f32 : swin::Precision::fast,
            {.memory_bytes = tile_memory_.empty() ? 0 : parse_size(tile_memory_)}};
  }

  int run_video(const UpscalerChoice& choice) const {
    const RawVideo video = parse_raw_video(raw_, pixel_format_.empty() ? "rgb24" : pixel_format_);
    const auto is_pipe = [](const std::string& path) { return path.empty() || path == "-"; };
    require(is_pipe(input_) && is_pipe(output_),
            "--raw reads stdin and writes stdout: give files with < and >");
    require(reference_.empty() && format_.empty() && quality_.empty() && !json_,
            "--raw does not go with --reference, --format, --quality or --json");
    require(isatty(STDIN_FILENO) == 0 && isatty(STDOUT_FILENO) == 0,
            "--raw needs a pipe or a file on both stdin and stdout, not a terminal");
    return run_checked([&] {
      upscale_video(video, choice);
      return 0;
    });
  }

  int run_pictures(const UpscalerChoice& choice, std::optional<int> quality) const {
    require(!input_.empty() && !output_.empty(),
            "give an input and an output: outboard upscale photo.jpg photo-2x.png");
    require(input_ != "-" && output_ != "-", "pipes carry raw video only: give --raw WxH");
    require(pixel_format_.empty(), "--pixel-format is for --raw: a picture's file tells its own");
    const PicturePaths paths{input_, output_, reference_, pictures::format_by_extension(format_),
                             force_};
    require(format_.empty() || paths.format, "--format is png, jpeg or webp, not '{}'", format_);
    check_paths(paths);
    return run_checked([&] {
      const auto start = std::chrono::steady_clock::now();
      PictureTasks listed = list_tasks(paths);
      const UsedModel model = upscale_pictures(listed.tasks, paths, quality, choice);
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      (json_ ? print_upscale_json : print_upscale_words)(listed, model, taken.count());
      const auto failed = [](const PictureTask& task) { return !task.error.empty(); };
      return std::ranges::any_of(listed.tasks, failed) ? kExitFailure : 0;
    });
  }

  LinkArguments link_;
  std::string input_;
  std::string output_;
  std::string model_ = swin::kDefaultModel;
  std::string device_ = "auto";
  std::string precision_ = "fast";
  std::string tile_memory_;
  std::string format_;
  std::string quality_;
  bool force_ = false;
  std::string reference_;
  std::string raw_;
  std::string pixel_format_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> upscale_command() { return std::make_unique<Upscale>(); }

}  // namespace outboard::cli
