#include "cli/upscale_report.h"

#include "base/log.h"
#include "cli/json.h"
#include "formats/mapped_file.h"

namespace outboard::cli {
namespace {

std::optional<pictures::Scores> mean_scores(const std::vector<PictureTask>& tasks) {
  pictures::Scores sum;
  int count = 0;
  for (const PictureTask& task : tasks) {
    if (!task.error.empty() || !task.scores) continue;
    sum.psnr += task.scores->psnr;
    sum.ssim += task.scores->ssim;
    ++count;
  }
  if (count == 0) return std::nullopt;
  return pictures::Scores{sum.psnr / count, sum.ssim / count};
}

void print_scores(const pictures::Scores& scores, std::string_view name) {
  fmt::print("PSNR {:.3f} dB  SSIM {:.4f}  {}\n", scores.psnr, scores.ssim,
             formats::printable(name));
}

}  // namespace

void print_upscale_json(const PictureTasks& done, const UsedModel& model, double seconds) {
  const auto add_scores = [](Json& entry, const std::optional<pictures::Scores>& scores) {
    if (scores) entry.update({{"psnr", scores->psnr}, {"ssim", scores->ssim}});
  };
  Json json = {{"model", nullptr},          {"scale", nullptr},
               {"seconds", seconds},        {"pictures", Json::array()},
               {"failures", Json::array()}, {"skipped", Json::array()}};
  if (model.scale != 0) json.update({{"model", model.description}, {"scale", model.scale}});
  for (const PictureTask& task : done.tasks) {
    if (!task.error.empty()) {
      json["failures"].push_back({{"input", task.input.string()}, {"error", task.error}});
      continue;
    }
    json["pictures"].push_back({{"input", task.input.string()},
                                {"output", task.output.string()},
                                {"width", task.width},
                                {"height", task.height},
                                {"notes", task.notes}});
    add_scores(json["pictures"].back(), task.scores);
  }
  for (const std::filesystem::path& path : done.skipped) json["skipped"].push_back(path.string());
  add_scores(json, mean_scores(done.tasks));
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_upscale_words(const PictureTasks& done, const UsedModel& model, double seconds) {
  size_t written = 0;
  for (const PictureTask& task : done.tasks) {
    if (!task.error.empty()) continue;
    if (task.scores) print_scores(*task.scores, task.input.filename().string());
    ++written;
  }
  const std::optional<pictures::Scores> mean = mean_scores(done.tasks);
  if (mean && done.tasks.size() > 1) print_scores(*mean, fmt::format("mean of {}", written));
  if (!done.skipped.empty()) {
    log::info("skipped what is no picture: {}{}",
              formats::printable(done.skipped.front().filename().string()),
              done.skipped.size() > 1 ? fmt::format(" and {} more", done.skipped.size() - 1) : "");
  }
  if (written > 0) {
    log::info("wrote {} of {} in {:.1f} s, with {}", written, done.tasks.size(), seconds,
              model.description);
  }
}

}  // namespace outboard::cli
