#include "runtime/weights/loader.h"

#include <algorithm>
#include <exception>
#include <system_error>

namespace outboard {
namespace {

constexpr uint64_t kSegmentBytes = 64 * Hasher::kLeafBytes;
constexpr uint64_t kStepBytes = 4 * Hasher::kLeafBytes;  // Hashed while it is in the core's cache.
constexpr uint64_t kBatchBytes = uint64_t{512} << 20;    // Between two, others get the threads.
constexpr int kMaxThreads = 16;

bool is_loaded(const std::shared_ptr<Weight>& weight) { return weight->is_loaded(); }

/// A part of a weight, for one thread.
struct Segment {
  size_t weight;
  uint64_t offset;
  uint64_t bytes;
  Hasher hasher;
};

void add_segments(std::vector<Segment>& segments, size_t weight, uint64_t bytes) {
  for (uint64_t offset = 0; offset < bytes; offset += kSegmentBytes)
    segments.push_back({weight, offset, std::min(kSegmentBytes, bytes - offset)});
}

// What cannot be read is not hashed, so the digest shows it.
void read_on(const File& file, Segment& segment, std::span<std::byte> piece) try {
  while (!piece.empty()) {
    const std::span step = piece.first(std::min<uint64_t>(piece.size(), kStepBytes));
    if (!file.read_at(segment.offset + segment.hasher.bytes(), step)) return;
    segment.hasher.append(step);
    piece = piece.subspan(step.size());
  }
} catch (const std::system_error&) {
  return;
}

bool add_up_to(std::span<const Segment> segments, const WeightName& name) {
  Hasher whole;
  for (const Segment& segment : segments) {
    if (segment.hasher.bytes() != segment.bytes) return false;
    whole.join(segment.hasher);
  }
  return whole.digest() == name.digest;
}

// Returns the first exception, after which the remaining tasks are skipped.
template <typename Task>
std::exception_ptr try_each(ThreadPool& threads, size_t count, const Task& task) {
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
  threads.for_each(static_cast<int64_t>(count), [&](int64_t index, int thread) {
    try {
      if (!failed) task(index, thread);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  });
  return failure;
}

}  // namespace

ThreadPool& WeightLoader::threads() {
  std::call_once(started_, [this] {
    const bool many = std::thread::hardware_concurrency() > kMaxThreads;
    threads_ = std::make_unique<ThreadPool>(many ? kMaxThreads : 0);
  });
  return *threads_;
}

bool WeightLoader::verify(const File& file, const WeightName& name) {
  std::vector<Segment> segments;
  add_segments(segments, 0, name.bytes);
  const auto failure = try_each(threads(), segments.size(), [&](size_t index, int /*thread*/) {
    Segment& segment = segments[index];
    std::vector<std::byte> step(std::min(kStepBytes, segment.bytes));
    for (uint64_t done = 0; done < segment.bytes; done += step.size())
      read_on(file, segment, std::span(step).first(std::min(step.size(), segment.bytes - done)));
  });
  if (failure) std::rethrow_exception(failure);
  return add_up_to(segments, name);
}

WeightLoader::Weights WeightLoader::load(Weights weights) {
  std::erase_if(weights, is_loaded);
  std::ranges::sort(weights);
  weights.erase(std::unique(weights.begin(), weights.end()), weights.end());
  Weights damaged;
  for (auto next = weights.begin(); next != weights.end();) {
    Weights batch;
    for (uint64_t bytes = 0; next != weights.end() && bytes < kBatchBytes; ++next)
      bytes += batch.emplace_back(*next)->bytes();
    load_batch(std::move(batch), damaged);
  }
  return damaged;
}

void WeightLoader::load_batch(Weights weights, Weights& damaged) {
  const std::lock_guard lock(load_mutex_);
  std::erase_if(weights, is_loaded);  // By another workspace, meanwhile.
  struct Job {
    Blob::Copies from;
    Memory to;
    size_t first_segment;
    size_t segments;
  };
  std::vector<Job> jobs;
  std::vector<Segment> segments;
  for (const auto& weight : weights) {
    Job job{weight->blob()->copies(), pool_.allocate(0, weight->bytes()), segments.size()};
    if (job.from.host.data || job.from.file) add_segments(segments, jobs.size(), weight->bytes());
    job.segments = segments.size() - job.first_segment;
    jobs.push_back(std::move(job));
  }

  streams_.resize(threads().threads());
  const auto failure = try_each(threads(), segments.size(), [&](size_t index, int thread) {
    Segment& segment = segments[index];
    const Job& job = jobs[segment.weight];
    std::unique_ptr<Stream>& stream = streams_[thread];
    if (!stream) stream = pool_.device().create_stream(Priority::normal);
    std::byte* to = job.to.get() + segment.offset;
    if (job.from.host.data) {
      std::span rest = job.from.host.span().subspan(segment.offset);
      stream->upload(to, segment.bytes, source_of(rest));
    } else {
      stream->upload(to, segment.bytes, [&](std::span<std::byte> piece) {
        read_on(job.from.file->file, segment, piece);
      });
    }
  });
  for (const auto& stream : streams_) {
    if (stream) stream->synchronize();
  }
  if (failure) std::rethrow_exception(failure);

  for (size_t i = 0; i < jobs.size(); ++i) {
    const auto own = std::span(segments).subspan(jobs[i].first_segment, jobs[i].segments);
    if (jobs[i].from.host.data || add_up_to(own, weights[i]->blob()->name)) {
      weights[i]->load_from(std::move(jobs[i].to));
    } else {
      damaged.push_back(weights[i]);
    }
  }
}

}  // namespace outboard
