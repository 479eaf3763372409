#pragma once

#include <memory>
#include <string>

#include "client/open_workspace.h"
#include "models/swin/upscaler.h"

namespace outboard::cli {

struct UpscalerChoice {
  std::string model;
  std::string device;
  swin::Precision precision = swin::Precision::fast;
  swin::UpscalerOptions tiles;
};

/// A model on its device. The outputs of unfinished jobs must outlive it.
struct LoadedUpscaler {
  explicit LoadedUpscaler(const UpscalerChoice& choice)
      : workspace(open_workspace(choice.device)),
        model(*workspace, choice.model, choice.precision),
        upscaler(model, choice.tiles) {}

  std::unique_ptr<Workspace> workspace;
  swin::Model model;
  swin::Upscaler upscaler;
};

}  // namespace outboard::cli
