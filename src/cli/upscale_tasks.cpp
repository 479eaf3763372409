#include "cli/upscale_tasks.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/file.h"

namespace outboard::cli {
namespace {

namespace fs = std::filesystem;

bool writes_into_folder(const PicturePaths& paths) {
  return fs::is_directory(paths.input) || fs::is_directory(paths.output) ||
         !paths.output.has_filename();
}

std::optional<pictures::Format> format_by_name(const fs::path& path) {
  return pictures::format_by_extension(path.extension().string());
}

// Enough to recognise it by. Null if it cannot be read.
std::optional<std::string> first_bytes(const fs::path& path) try {
  std::array<char, 16> start{};
  const File file(path, O_RDONLY | O_NONBLOCK);
  return std::string(start.data(), file.read(std::as_writable_bytes(std::span(start))));
} catch (const Error&) {
  return std::nullopt;
}

// A damaged or unreadable one counts, so that it is reported.
bool may_be_picture(const fs::path& path) {
  std::error_code unknown;
  if (fs::is_directory(path, unknown)) return false;
  if (format_by_name(path)) return true;
  if (!fs::is_regular_file(path, unknown)) return false;
  const std::optional<std::string> start = first_bytes(path);
  return !start || pictures::looks_like_picture(*start);
}

// Hidden files are other programs': macOS puts a "._photo.jpg" beside each photo.
std::vector<fs::path> visible_entries(const fs::path& folder) {
  std::vector<fs::path> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!entry.path().filename().string().starts_with('.')) entries.push_back(entry.path());
  }
  std::ranges::sort(entries);
  return entries;
}

// "frame.0001" has no extension to lose.
fs::path bare_name(const fs::path& path) {
  return format_by_name(path) ? path.stem() : path.filename();
}

void name_output(PictureTask& task, const PicturePaths& paths) {
  if (!writes_into_folder(paths)) {
    task.output = paths.output;
    task.format = paths.format ? *paths.format : *format_by_name(paths.output);
    return;
  }
  const std::optional<pictures::Format> named = format_by_name(task.input);
  std::optional<pictures::Format> format = paths.format ? paths.format : named;
  if (!format) format = pictures::format_by_content(first_bytes(task.input).value_or(""));
  task.format = format.value_or(pictures::Format::png);
  task.output = paths.output / task.input.filename();
  if (task.format != named) {
    task.output.replace_filename(bare_name(task.input) += pictures::usual_extension(task.format));
  }
}

// The picture of the same name, or else the only one that differs by its extension.
void find_references(std::vector<PictureTask>& tasks, const fs::path& folder) {
  std::multimap<fs::path, fs::path> by_bare_name;
  for (const fs::path& path : visible_entries(folder)) by_bare_name.emplace(bare_name(path), path);
  for (PictureTask& task : tasks) {
    const fs::path name = bare_name(task.input);
    task.reference = folder / task.input.filename();
    if (by_bare_name.count(name) == 1) task.reference = by_bare_name.find(name)->second;
  }
}

std::string exists_already(const fs::path& output) {
  return fmt::format("{} exists: give --force to replace it", output.string());
}

// Where a name leads, through symbolic links.
fs::path place_of(const fs::path& path) {
  std::error_code unknown;
  const fs::path place = fs::weakly_canonical(fs::absolute(path), unknown);
  return unknown ? path : place;
}

void refuse_harmful_outputs(std::vector<PictureTask>& tasks, bool force) {
  std::set<fs::path> sources;
  std::multimap<fs::path, fs::path> inputs_by_output;
  for (const PictureTask& task : tasks) {
    sources.insert(place_of(task.input));
    if (!task.reference.empty()) sources.insert(place_of(task.reference));
    inputs_by_output.emplace(place_of(task.output), task.input);
  }
  for (PictureTask& task : tasks) {
    const fs::path place = place_of(task.output);
    const auto [first, last] = inputs_by_output.equal_range(place);
    const auto rival =
        std::find_if(first, last, [&](const auto& entry) { return entry.second != task.input; });
    std::error_code unknown;
    const fs::file_status existing = fs::status(task.output, unknown);
    if (sources.contains(place)) {
      task.error = fmt::format("{} is an original, and will not be replaced", task.output.string());
    } else if (rival != last) {
      task.error = fmt::format("it and {} would both become {}: rename one", rival->second.string(),
                               task.output.string());
    } else if (fs::exists(existing) && !fs::is_regular_file(existing)) {
      task.error = fmt::format("{} is not a regular file", task.output.string());
    } else if (fs::exists(existing) && !force) {
      task.error = exists_already(task.output);
    }
  }
}

}  // namespace

void check_paths(const PicturePaths& paths) {
  if (!fs::exists(paths.input)) {
    fail(ErrorCode::unsupported, "there is no {}", paths.input.string());
  }
  const std::string output = paths.output.string();
  if (writes_into_folder(paths)) {
    require(fs::is_directory(paths.output) ||
                (!fs::exists(paths.output) && !format_by_name(paths.output)),
            "{} is a folder, so the output is one too, and not {}", paths.input.string(), output);
  } else {
    const std::optional<pictures::Format> named = format_by_name(paths.output);
    require(named || paths.format,
            "{} names no format: end it in .png, .jpg or .webp, or in / for a folder", output);
    require(!named || !paths.format || named == paths.format, "--format contradicts the name {}",
            output);
  }
  require(paths.reference.empty() || !fs::is_directory(paths.input) ||
              fs::is_directory(paths.reference),
          "{} is a folder, so --reference is one too", paths.input.string());
}

PictureTasks list_tasks(const PicturePaths& paths) {
  PictureTasks listed;
  if (fs::is_directory(paths.input)) {
    for (const fs::path& path : visible_entries(paths.input)) {
      if (may_be_picture(path)) {
        listed.tasks.push_back({path});
      } else {
        listed.skipped.push_back(path);
      }
    }
    require(!listed.tasks.empty(), "{} holds no picture; folders inside it are not searched",
            paths.input.string());
  } else {
    listed.tasks.push_back({paths.input});
  }
  for (PictureTask& task : listed.tasks) {
    name_output(task, paths);
    task.reference = paths.reference;
  }
  if (fs::is_directory(paths.reference)) find_references(listed.tasks, paths.reference);
  refuse_harmful_outputs(listed.tasks, paths.force);
  return listed;
}

void write_output(const fs::path& path, std::string_view bytes, bool force) {
  DraftFile draft(force ? place_of(path) : path);
  const File& file = draft.file();
  struct stat old{};
  // A private file stays private. Not every file system has modes.
  if (stat(path.c_str(), &old) == 0) fchmod(file.descriptor(), old.st_mode & ACCESSPERMS);
  file.write(bytes);
  file.sync();
  if (force) return draft.publish();
  require(draft.publish_if_new(), "{}", exists_already(path));
}

void prepare_output_folder(const PicturePaths& paths) {
  std::error_code failure;
  if (writes_into_folder(paths)) fs::create_directories(paths.output, failure);
  require(!failure, "cannot make the folder {}: {}", paths.output.string(), failure.message());
  const DraftFile trial(writes_into_folder(paths) ? paths.output / "" : paths.output);
}

}  // namespace outboard::cli
