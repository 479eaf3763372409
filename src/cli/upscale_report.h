#pragma once

#include "cli/upscale_pictures.h"

namespace outboard::cli {

void print_upscale_json(const PictureTasks& done, const UsedModel& model, double seconds);

/// The scores on stdout, if there are any, and a summary in the log.
void print_upscale_words(const PictureTasks& done, const UsedModel& model, double seconds);

}  // namespace outboard::cli
