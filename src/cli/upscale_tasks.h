// Which files `outboard upscale` reads and writes, decided before any is.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "formats/pictures/files.h"
#include "formats/pictures/scores.h"

namespace outboard::cli {

/// As the user gave them.
struct PicturePaths {
  std::filesystem::path input;
  std::filesystem::path output;
  std::filesystem::path reference;
  std::optional<pictures::Format> format;
  bool force = false;
};

/// One picture, and what became of it.
struct PictureTask {
  std::filesystem::path input;
  std::filesystem::path output;
  std::filesystem::path reference;  ///< Empty for none.
  pictures::Format format = pictures::Format::png;

  std::string error;  ///< Why there is no output, or will be none.
  int64_t width = 0;  ///< Of the output.
  int64_t height = 0;
  pictures::Notes notes;
  std::optional<pictures::Scores> scores;
};

struct PictureTasks {
  std::vector<PictureTask> tasks;
  std::vector<std::filesystem::path> skipped;  ///< What else the folder holds, unless it is hidden.
};

/// Throws for a wrong call or a missing input, and changes no file.
void check_paths(const PicturePaths& paths);

/// In the order of the names. One whose output cannot be written comes with its error.
PictureTasks list_tasks(const PicturePaths& paths);

/// Makes it if the output is a folder, and throws unless it takes files.
void prepare_output_folder(const PicturePaths& paths);

/// Whole or not at all, and over an existing file only with `force`.
void write_output(const std::filesystem::path& path, std::string_view bytes, bool force);

}  // namespace outboard::cli
