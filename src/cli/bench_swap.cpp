// `bench swap`: generation goes on, token for token, after its device was given up and taken again.

#include <chrono>

#include "cli/json.h"
#include "cli/model_arguments.h"
#include "cli/numbers.h"
#include "cli/table.h"
#include "client/control.h"
#include "client/open_workspace.h"
#include "device/local_devices.h"
#include "models/rwkv/generate.h"
#include "runtime/local_workspace.h"

namespace outboard::cli {
namespace {

using Tokens = std::vector<int32_t>;

template <typename Action>
double time_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// A workspace on a device that can be released: this process's own, or a server's.
class SwappedDevice {
 public:
  explicit SwappedDevice(const std::string& name) {
    if (is_local_device_name(name)) {
      engine_ = std::make_shared<Engine>(EngineOptions{.device = name, .owns_process = true});
      workspace_ = std::make_unique<LocalWorkspace>(engine_);
    } else {
      server_ = wire::Address::parse(name);
      workspace_ = open_workspace(name);
    }
  }

  Workspace& workspace() { return *workspace_; }
  void release() { engine_ ? engine_->release() : request_release(server_, {}); }
  void acquire() { engine_ ? engine_->acquire() : request_acquire(server_, ""); }

 private:
  std::shared_ptr<Engine> engine_;
  wire::Address server_;
  std::unique_ptr<Workspace> workspace_;
};

struct SwapRun {
  std::string name;
  int64_t swaps = 0;
  Tokens tokens;
  double release_seconds = 0;  // These two are means.
  double acquire_seconds = 0;
  double next_token_seconds = 0;  // For the first after the middle.
};

class SwapTrial {
 public:
  SwapTrial(SwappedDevice& device, rwkv::Sequences& sequence, int64_t half)
      : device_(device), sequence_(sequence), half_(half) {}

  SwapRun unbroken(std::string name) {
    SwapRun run{std::move(name)};
    begin(run, 2 * half_);
    return run;
  }

  SwapRun broken(std::string name, int64_t swaps) {
    SwapRun run{std::move(name), swaps};
    begin(run, half_);
    for (int64_t swap = 0; swap < swaps; ++swap) {
      run.release_seconds += time_of([&] { device_.release(); }) / static_cast<double>(swaps);
      run.acquire_seconds += time_of([&] { device_.acquire(); }) / static_cast<double>(swaps);
    }
    run.next_token_seconds = time_of([&] { extend(run, {}, 1); });
    extend(run, {}, half_ - 1);
    return run;
  }

 private:
  void begin(SwapRun& run, int64_t tokens) {
    // "The capital of France is", folded into a smaller vocabulary if need be.
    Tokens prompt{6699, 51128, 4706, 44312, 4600};
    for (int32_t& id : prompt) id %= static_cast<int32_t>(sequence_.model().sizes().vocabulary);
    sequence_.reset();
    extend(run, std::move(prompt), tokens);
  }

  // Draws notice a change in the state that the likeliest token would hide.
  void extend(SwapRun& run, Tokens prompt, int64_t tokens) {
    rwkv::generate(sequence_, {.temperature = 1}, {std::move(prompt), tokens, 1, [&](int32_t id) {
                                                     run.tokens.push_back(id);
                                                     return true;
                                                   }});
  }

  SwappedDevice& device_;
  rwkv::Sequences& sequence_;
  int64_t half_;
};

void print_runs_as_json(const std::string& device, const std::vector<SwapRun>& runs) {
  Json json{{"device", device}};
  for (const SwapRun& run : runs) {
    Json entry{{"name", run.name}, {"swaps", run.swaps}, {"same", run.tokens == runs[0].tokens}};
    if (run.swaps > 0) {
      entry["release_s"] = run.release_seconds;
      entry["acquire_s"] = run.acquire_seconds;
      entry["next_token_s"] = run.next_token_seconds;
    }
    entry["tokens"] = run.tokens;
    json["runs"].push_back(entry);
  }
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_runs(const std::string& device, const std::vector<SwapRun>& runs) {
  std::vector<Row> rows{{"RUN", "TOKENS", "RELEASE", "ACQUIRE", "NEXT TOKEN"}};
  for (const SwapRun& run : runs) {
    const char* verdict = run.tokens == runs[0].tokens ? "the same" : "DIFFERENT";
    const auto time = [&](double seconds) {
      return run.swaps > 0 ? fmt::format("{:.1f} ms", seconds * 1e3) : "";
    };
    rows.push_back({run.name, &run == runs.data() ? std::to_string(run.tokens.size()) : verdict,
                    time(run.release_seconds), time(run.acquire_seconds),
                    time(run.next_token_seconds)});
  }
  print_rows({{"Device", device}});
  print_rows(rows);
}

class BenchSwap final : public Command {
 public:
  Usage usage() override {
    return model_.added_to(
        {"bench swap",
         "Release and acquire a device in the middle of a text, and compare with an unbroken run",
         "outboard bench swap --model fla-hub/rwkv7-191M-world --device gpu",
         {{"tokens", "N", "How many to generate before the swaps, and again after", &tokens_},
          {"swaps", "COUNT", "How many make the rapid series", &swaps_},
          {"json", "", "Print the report as JSON", &json_}}});
  }

  int run() override {
    const ModelChoice choice = model_.apply();
    const auto half = static_cast<int64_t>(parse_number(tokens_, "--tokens", 1, 1'000'000));
    const auto swaps = static_cast<int64_t>(parse_number(swaps_, "--swaps", 1, 1'000'000));
    return run_checked([&] { return compare(choice, half, swaps); });
  }

 private:
  int compare(const ModelChoice& choice, int64_t half, int64_t swaps) const {
    rwkv::Checkpoint checkpoint = rwkv::read_checkpoint(rwkv::open_model(choice.name));
    SwappedDevice device(choice.device);
    const rwkv::Model model(device.workspace(), std::move(checkpoint), choice.weights);
    rwkv::Sequences sequence(model, choice.attention);
    SwapTrial trial(device, sequence, half);
    const std::vector runs{trial.unbroken("unbroken"), trial.broken("one swap", 1),
                           trial.broken(fmt::format("{} rapid swaps", swaps), swaps),
                           trial.unbroken("after reset")};
    (json_ ? print_runs_as_json : print_runs)(device.workspace().device().summary(), runs);
    for (const SwapRun& run : runs)
      require(run.tokens == runs[0].tokens, "the run '{}' gave other tokens", run.name);
    return 0;
  }

  ModelArguments model_;
  std::string tokens_ = "32";
  std::string swaps_ = "10";
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> bench_swap_command() { return std::make_unique<BenchSwap>(); }

}  // namespace outboard::cli
