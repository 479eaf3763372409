#include "device/gpu/runtime/gpu_program.h"

#include <map>
#include <utility>

#include "base/environment.h"
#include "base/log.h"

namespace outboard::gpu {

GpuProgram::GpuProgram(GpuStream& stream, GpuDevice& device, Launches launches)
    : stream_(stream), launches_(std::move(launches)) {
  if (environment_flag("OUTBOARD_GPU_PROFILE")) {
    // A kernel's time runs until the next one can start, so the last needs a successor.
    add_small_writes(launches_, {.count = 1});
    device.admit(launches_);
    start_times_ = device.allocate(launches_.list().size() * sizeof(uint64_t));
    start_times_ = device.allocate((4096 + launches_.list().size() * 2048) * 8);      // TUNE
    stream.fill(start_times_.get(), (4096 + launches_.list().size() * 2048) * 8, 0);  // TUNE
  }
}

GpuProgram::~GpuProgram() {
  try {
    if (start_times_ && has_run_) log_profile();
  } catch (const std::exception& error) {
    log::warn("no profile: {}", error.what());
  }
}

void GpuProgram::run(std::byte* work) {
  if (launches_.list().empty()) return;
  cudaStream_t stream = stream_.begin_work();
  if (std::exchange(work_, work) != work) recording_.reset();
  if (recording_) {
    check(cudaGraphLaunch(recording_.get(), stream), "to replay a graph");
    return;
  }
  launch();
  if (std::exchange(has_run_, true)) record(stream);
}

void GpuProgram::launch() {
  stream_.launch(launches_, work_, reinterpret_cast<uint64_t*>(start_times_.get()));
}

void GpuProgram::record(cudaStream_t stream) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "to record a graph");
  cudaGraph_t captured = nullptr;
  try {
    launch();
  } catch (...) {
    cudaStreamEndCapture(stream, &captured);
    const OwnedGraph discarded(captured);
    throw;
  }
  check(cudaStreamEndCapture(stream, &captured), "to record a graph");
  const OwnedGraph graph(captured);
  cudaGraphExec_t recording = nullptr;
  check(cudaGraphInstantiate(&recording, graph.get(), 0), "to record a graph");
  recording_.reset(recording);
}

void GpuProgram::log_profile() {
  const std::vector<Launch>& list = launches_.list();
  std::vector<uint64_t> starts(list.size());
  auto* next = reinterpret_cast<std::byte*>(starts.data());
  stream_.download(
      start_times_.get(), starts.size() * sizeof(uint64_t),
      [&](std::span<const std::byte> piece) { next = std::ranges::copy(piece, next).out; });
  struct Total {
    int count = 0;
    double microseconds = 0;
  };
  std::map<std::string, Total> totals;
  for (size_t i = 0; i + 1 < list.size(); ++i) {
    const Geometry& geometry = list[i].geometry;
    Total& total = totals[fmt::format("{:<17} {:>6} x {:>4} threads, {:>6} B shared", list[i].name,
                                      geometry.blocks, geometry.threads, geometry.shared_bytes)];
    ++total.count;
    total.microseconds += static_cast<double>(starts[i + 1] - starts[i]) / 1000;
  }
  std::string report;
  for (const auto& [kernel, total] : totals) {
    report += fmt::format("\n  {}: {:>3} x {:8.2f} us = {:9.1f} us", kernel, total.count,
                          total.microseconds / total.count, total.microseconds);
  }
  // TUNE begin
  std::vector<uint64_t> st(list.size() * 2048);
  next = reinterpret_cast<std::byte*>(st.data());
  stream_.download(
      start_times_.get() + 4096 * 8, st.size() * 8,
      [&](std::span<const std::byte> piece) { next = std::ranges::copy(piece, next).out; });
  if (const int n = tune("T_TRACE", 0)) report = "";
  for (size_t i = list.size() / 2, n = tune("T_TRACE", 0); n > 0; --n, ++i) {
    report += fmt::format("\n{:<10.10} {:.1f}", list[i].name, (starts[i + 1] - starts[i]) / 1e3);
    const int blocks = std::min<int64_t>(list[i].geometry.blocks, 256);
    std::map<uint64_t, int> sms;
    int most = 0;
    for (int b = 0; b < blocks; ++b) most = std::max(most, ++sms[st[i * 2048 + b * 8 + 7]]);
    report += fmt::format(" sm{}x{}", sms.size(), most);
    for (int k = 0; k < 7; ++k) {
      std::vector<double> v;
      for (int b = 0; b < blocks; ++b)
        if (auto t = st[i * 2048 + b * 8 + k]; t + 100000 > starts[i])
          v.push_back((int64_t)(t - starts[i]) / 1e3);
      std::ranges::sort(v);
      if (!v.empty())
        report += fmt::format(" |{}: {:.1f} {:.1f} {:.1f}", k, v[0], v[v.size() / 2], v.back());
    }
  }
  // TUNE end
  log::info("{} kernels in {:.1f} us{}", list.size() - 1,
            static_cast<double>(starts.back() - starts.front()) / 1000, report);
}

}  // namespace outboard::gpu
