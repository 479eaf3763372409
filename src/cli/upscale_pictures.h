#pragma once

#include "cli/upscale_model.h"
#include "cli/upscale_tasks.h"

namespace outboard::cli {

struct UsedModel {
  std::string description;  ///< Empty if no picture needed it.
  int scale = 0;
};

/// Decodes and encodes on other threads while the device works, and logs each task's notes and
/// error. Throws if the model cannot be loaded. If the device fails, so do the tasks that remain.
UsedModel upscale_pictures(std::vector<PictureTask>& tasks, const PicturePaths& paths,
                           std::optional<int> quality, const UpscalerChoice& choice);

}  // namespace outboard::cli
