#include "cli/upscale_pictures.h"

#include <deque>
#include <future>
#include <thread>

#include "base/log.h"
#include "base/progress_bar.h"
#include "formats/mapped_file.h"
#include "formats/pictures/alpha.h"

namespace outboard::cli {
namespace {

using pictures::Picture;

// A task on its way. One thread at a time has it.
struct PictureWork {
  PictureTask* task = nullptr;
  Picture original;
  Picture colours;
  Picture reference;
  Picture result;
  int usual_quality = 0;
  std::future<void> helper;  // Last, so that it is awaited before the pictures go.
};

// Runs a step unless an earlier one failed. Returns whether this one failed by the device's fault.
template <typename Step>
bool attempt(PictureTask& task, const Step& step) {
  try {
    if (task.error.empty()) step();
  } catch (const Error& error) {
    task.error = error.what();
    return error.code() == ErrorCode::device_failure || error.code() == ErrorCode::link_failure ||
           error.code() == ErrorCode::protocol;
  } catch (const std::bad_alloc&) {
    task.error = "this machine has too little memory for it";
  } catch (const std::exception& error) {
    task.error = error.what();
  }
  return false;
}

void read_pictures(PictureWork& work) {
  PictureTask& task = *work.task;
  constexpr int64_t kMostThatCanDouble = pictures::kMostPixels / 4;
  const formats::SharedBytes file = formats::map_file(task.input);
  work.original = pictures::decode(file.text(), task.notes, kMostThatCanDouble);
  swin::require_input_size({work.original.width, work.original.height});
  work.usual_quality = pictures::usual_quality(file.text(), task.format);
  work.colours = pictures::visible_colours(work.original);
  if (task.reference.empty()) return;
  const formats::SharedBytes bytes = formats::map_file(task.reference);
  formats::reading(task.reference.string(), [&] {
    pictures::Notes unused;
    work.reference = pictures::decode(bytes.text(), unused);
  });
}

void write_picture(PictureWork& work, int quality, bool force) {
  PictureTask& task = *work.task;
  const int64_t scale = work.result.width / work.original.width;
  Picture whole = pictures::with_channels_of(work.original, std::move(work.result));
  if (!task.reference.empty()) task.scores = pictures::compare(whole, work.reference, scale);
  write_output(task.output, pictures::encode(std::move(whole), task.format, task.notes, quality),
               force);
}

// Tasks pass through three queues in their order, the failed ones too.
class PicturePipeline {
 public:
  PicturePipeline(std::vector<PictureTask>& tasks, const PicturePaths& paths,
                  std::optional<int> quality, const UpscalerChoice& choice)
      : tasks_(tasks), paths_(paths), quality_(quality), choice_(choice) {}

  UsedModel run() {
    while (read_ahead()) {
      submit_next();
      // The device keeps one picture to work on, unless the next is slow to come.
      while (on_device_.size() > (next_is_read() ? 1 : 0)) finish_oldest();
    }
    while (!writing_.empty()) report_oldest();
    return loaded_ ? UsedModel{loaded_->model.description(), loaded_->model.scale()} : UsedModel{};
  }

 private:
  using Queue = std::deque<std::unique_ptr<PictureWork>>;

  static constexpr size_t kMostReaders = 4;
  static constexpr int64_t kMostBytesBeingWritten = int64_t{1} << 30;
  static constexpr uint64_t kStepsOfAPicture = 1000;

  static PictureWork& pass_on(Queue& from, Queue& to) {
    to.push_back(std::move(from.front()));
    from.pop_front();
    return *to.back();
  }

  static bool is_done(const PictureWork& work) {
    return work.helper.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  bool next_is_read() const { return !reading_.empty() && is_done(*reading_.front()); }

  bool read_ahead() {
    for (; started_ < tasks_.size() && reading_.size() < kMostReaders; ++started_) {
      PictureWork& work = *reading_.emplace_back(std::make_unique<PictureWork>());
      work.task = &tasks_[started_];
      give_up_if_device_failed(*work.task);
      work.helper = std::async(std::launch::async,
                               [&work] { attempt(*work.task, [&] { read_pictures(work); }); });
    }
    return !reading_.empty();
  }

  void give_up_if_device_failed(PictureTask& task) const {
    if (device_failed_ && task.error.empty()) task.error = kNotTried;
  }

  void submit_next() {
    PictureWork& work = pass_on(reading_, on_device_);
    work.helper.get();
    give_up_if_device_failed(*work.task);
    // Only now, so that a bad call need not wait for a download.
    if (work.task->error.empty() && !loaded_) {
      prepare_output_folder(paths_);
      bar_.emplace();
      loaded_.emplace(choice_);
      show_progress(0);
    }
    device_failed_ |= attempt(*work.task, [&] { submit(work); });
    work.colours = {};
  }

  void submit(PictureWork& work) {
    PictureTask& task = *work.task;
    const swin::Size size{work.colours.width, work.colours.height};
    const int scale = loaded_->model.scale();
    task.width = size.width * scale;
    task.height = size.height * scale;
    pictures::require_room(task.format, task.width, task.height);
    if (!task.reference.empty()) {
      pictures::require_comparable(task.width, task.height, work.reference, scale);
    }
    work.result = Picture::blank(task.width, task.height, 3, work.colours.bits);
    const swin::PixelLayout layout{{swin::Channels::rgb, work.colours.bits}};
    const uint64_t before = (&task - tasks_.data()) * kStepsOfAPicture;
    loaded_->upscaler.submit({size, std::as_bytes(std::span(work.colours.bytes)), layout,
                              std::as_writable_bytes(std::span(work.result.bytes)), layout,
                              [this, before](int64_t done, int64_t total) {
                                show_progress(before + (kStepsOfAPicture - 1) * done / total);
                              }});
  }

  void finish_oldest() {
    PictureTask& task = *on_device_.front()->task;
    device_failed_ |= attempt(task, [&] { loaded_->upscaler.finish(); });
    while (!writing_.empty() && (is_done(*writing_.front()) || writers_are_busy())) report_oldest();
    PictureWork& work = pass_on(on_device_, writing_);
    work.helper = std::async(std::launch::async, [this, &work] {
      attempt(*work.task,
              [&] { write_picture(work, quality_.value_or(work.usual_quality), paths_.force); });
    });
  }

  bool writers_are_busy() const {
    int64_t bytes = 0;
    for (const auto& work : writing_) {
      bytes += work->task->width * work->task->height * work->original.pixel_bytes();
    }
    return writing_.size() >= cores_ || bytes > kMostBytesBeingWritten;
  }

  void report_oldest() {
    writing_.front()->helper.get();
    const PictureTask& task = *writing_.front()->task;
    writing_.pop_front();
    const std::string name = formats::printable(task.input.string());
    if (!task.error.empty() || !task.notes.empty()) bar_.emplace();
    if (task.error.empty()) {
      for (const std::string& note : task.notes) log::warn("{}: {}", name, note);
    } else if (task.error != kNotTried) {
      fmt::print(stderr, "outboard: {}: {}\n", name, formats::printable(task.error));
    }
    ++reported_;
    if (loaded_) show_progress(reported_ * kStepsOfAPicture);
  }

  void show_progress(uint64_t steps) {
    steps_ = std::max(steps_, steps);
    bar_->show("upscaling", steps_, tasks_.size() * kStepsOfAPicture,
               fmt::format("{} of {}", reported_, tasks_.size()));
  }

  static constexpr std::string_view kNotTried = "it was not tried, since the device had failed";

  std::vector<PictureTask>& tasks_;
  const PicturePaths& paths_;
  std::optional<int> quality_;
  const UpscalerChoice& choice_;
  size_t cores_ = std::max(std::thread::hardware_concurrency(), 1U);
  size_t started_ = 0;
  size_t reported_ = 0;
  uint64_t steps_ = 0;
  bool device_failed_ = false;
  std::optional<ProgressBar> bar_;  // Made anew to end its line, before anything else is printed.
  Queue reading_;
  Queue on_device_;
  Queue writing_;
  std::optional<LoadedUpscaler> loaded_;
};

}  // namespace

UsedModel upscale_pictures(std::vector<PictureTask>& tasks, const PicturePaths& paths,
                           std::optional<int> quality, const UpscalerChoice& choice) {
  return PicturePipeline(tasks, paths, quality, choice).run();
}

}  // namespace outboard::cli
