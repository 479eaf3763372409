#include "check/checker.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/log.h"
#include "device/cpu/cpu_device.h"

namespace outboard::check {
namespace {

constexpr int kRuns = 3;

Verdict run_repeatedly(LoadedTrial& loaded, const Trial& trial,
                       std::span<const std::byte> expected) {
  const std::vector<std::byte> first = loaded.run();
  Verdict verdict = compare(trial, first, expected);
  for (int run = 2; run <= kRuns && verdict.problem.empty(); ++run) {
    const std::vector<std::byte> again = loaded.run();
    if (std::memcmp(again.data(), first.data(), first.size()) == 0) continue;
    Trial exact = trial;
    exact.tolerance = tolerance::kExact;
    verdict.problem =
        fmt::format("run {} differs from run 1: {}", run, compare(exact, again, first).problem);
  }
  if (verdict.problem.empty() && !loaded.weights_are_intact()) {
    verdict.problem = "a weight does not read back as it was written";
  }
  return verdict;
}

std::string merged(const std::string& unfused, const std::string& fused, size_t fused_steps) {
  if (unfused == fused) return fused;
  if (unfused.empty()) return fmt::format("only fused ({} steps): {}", fused_steps, fused);
  if (fused.empty()) return "only unfused: " + unfused;
  return "unfused (and fused otherwise): " + unfused;
}

}  // namespace

LoadedTrial::LoadedTrial(Workspace& workspace, const Trial& trial)
    : workspace_(workspace), trial_(trial) {
  try {
    buffers_.push_back(workspace.allocate(trial.data.size()));
    if (!trial.weights.empty()) {
      const BoundWeight& last = trial.weights.back();
      buffers_.push_back(workspace.allocate(last.offset + last.bytes.size()));
    }
    for (const auto& [offset, bytes] : trial.weights) {
      workspace.write_weight({buffers_[1], offset, bytes.size()}, bytes);
    }
    Graph graph = trial.graph;
    for (Value& value : graph.values) {
      if (value.storage == Storage::buffer) value.handle = buffers_.at(value.handle - kDataBuffer);
    }
    plan_ = workspace.prepare(std::move(graph));
  } catch (...) {
    free_buffers();
    throw;
  }
}

LoadedTrial::~LoadedTrial() { free_buffers(); }

void LoadedTrial::free_buffers() noexcept {
  try {
    workspace_.drop(plan_);
    for (const BufferId buffer : buffers_) workspace_.free(buffer);
  } catch (const Error& error) {
    log::debug("while freeing a trial: {}", error.what());
  }
}

std::vector<std::byte> LoadedTrial::run() {
  const Region all{buffers_[0], 0, trial_.data.size()};
  std::vector<std::byte> result(all.bytes);
  workspace_.write(all, trial_.data);
  workspace_.run(plan_);
  workspace_.read(all, result);
  try {
    workspace_.finish();
  } catch (const Error& error) {
    if (trial_.index_fault && error.code() == ErrorCode::invalid_argument) return result;
    throw;
  }
  require(!trial_.index_fault, "an id outside its table was not reported");
  return result;
}

bool LoadedTrial::weights_are_intact() {
  return std::ranges::all_of(trial_.weights, [&](const BoundWeight& weight) {
    std::vector<std::byte> bytes(weight.bytes.size());
    workspace_.read({buffers_[1], weight.offset, bytes.size()}, bytes);
    workspace_.finish();
    return bytes == weight.bytes;
  });
}

Checker::Checker(std::unique_ptr<Device> device)
    : can_fuse_(!device->patterns().empty()),
      engine_(std::make_shared<Engine>(std::move(device))),
      reference_(std::make_shared<Engine>(cpu::open_device({.threads = 1, .reference = true}))),
      unfused_(engine_, {.fuse = false}),
      fused_(engine_) {}

Finding Checker::check(const Trial& trial) {
  const std::vector<std::byte> expected = LoadedTrial(reference_, trial).run();
  Finding finding;
  const auto try_on = [&](LocalWorkspace& workspace, size_t& steps) -> std::string {
    try {
      LoadedTrial loaded(workspace, trial);
      steps = workspace.step_count(loaded.plan());
      const Verdict verdict = run_repeatedly(loaded, trial, expected);
      finding.margin = std::max(finding.margin, verdict.margin);
      return verdict.problem;
    } catch (const Error& error) {
      finding.device_lost = error.code() == ErrorCode::device_failure;
      return error.what();
    }
  };
  const std::string unfused = try_on(unfused_, finding.unfused_steps);
  if (finding.device_lost) {
    finding.problem = "unfused: " + unfused;
    return finding;
  }
  const std::string fused = try_on(fused_, finding.fused_steps);
  finding.problem = merged(unfused, fused, finding.fused_steps);
  return finding;
}

}  // namespace outboard::check
