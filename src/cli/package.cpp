// `package inspect`: a layer package's launch plan.

#include <set>

#include "base/text.h"
#include "cli/json.h"
#include "cli/package_arguments.h"
#include "cli/table.h"
#include "models/layer_package/executor.h"

namespace outboard::cli {
namespace {

using layer_package::Extent;
using layer_package::PlannedBuffer;
using layer_package::PlannedLaunch;

class PackageCommands final : public Command {
 public:
  Usage usage() override {
    return {"package", "Inspect or time a package of native layer kernels",
            "outboard package inspect build/examples/packages/k"};
  }
  int run() override {
    fail(ErrorCode::invalid_argument, "say inspect or run, as in: {}", usage().example);
  }
};

class InspectPackage final : public Command {
 public:
  Usage usage() override {
    return arguments_.added_to(
        {"package inspect",
         "Check a package and show its buffers and launches; this needs no GPU and runs no code",
         "outboard package inspect build/examples/packages/k --size 3840x2160 --phase 1",
         {{"code", "cuda|hip", "Whose code to read (default: cuda, if there is any)", &code_}}},
        "The phase to show; JSON has them all");
  }

  int run() override {
    require(code_.empty() || code_ == "cuda" || code_ == "hip", "--code is cuda or hip, not '{}'",
            code_);
    package_ = arguments_.read();
    const uint32_t phase = arguments_.checked_phase(*package_.network.preset);
    if (code_.empty()) code_ = exists(package_.folder / "cuda") ? "cuda" : "hip";
    return run_checked([&] {
      layers_ = read_code(package_, code_ == "cuda" ? DeviceKind::cuda : DeviceKind::hip);
      plan_ = plan_launches(package_, layers_, arguments_.checked_size());
      arguments_.json ? print_json() : print_text(phase);
      return 0;
    });
  }

 private:
  static std::string shown(Extent extent) {
    return fmt::format("{} x {}", extent.width, extent.height);
  }

  static Json json_of(std::span<const PlannedLaunch> launches) {
    Json list = Json::array();
    for (const PlannedLaunch& launch : launches) {
      list.push_back({{"layer", launch.layer},
                      {"entry", launch.entry},
                      {"tokens", {launch.tokens.width, launch.tokens.height}},
                      {"shift", {launch.shift.x, launch.shift.y}},
                      {"grid", {launch.grid.x, launch.grid.y, launch.grid.z}},
                      {"block", {launch.block.x, launch.block.y, launch.block.z}}});
    }
    return list;
  }

  uint64_t bytes_of_callers(size_t buffer) const {
    return caller_bytes(package_, plan_.buffers[buffer]);
  }

  void print_json() const {
    const layer_package::Preset& preset = *package_.network.preset;
    const Extent grid = plan_.buffers[layer_package::kInputBuffer].tokens;
    Json report = {{"preset", preset.name},
                   {"base_grid", {grid.width, grid.height}},
                   {"input_bytes", bytes_of_callers(layer_package::kInputBuffer)},
                   {"output_bytes", bytes_of_callers(layer_package::kOutputBuffer)},
                   {"device_bytes", executor_bytes(package_, plan_.buffers)},
                   {"checksums", package_.manifest.sha256.has_value()}};
    for (size_t index = 0; index < preset.layers.size(); ++index) {
      const layer_package::Layer& layer = package_.network.layers[index];
      const layer_package::LayerRule& rule = preset.layers[index];
      report["layers"].push_back({{"name", layer.name},
                                  {"role", rule.role},
                                  {"weight_bytes", layer.weights.size()},
                                  {"file", layers_.at(layer.name).file},
                                  {"targets", layers_.at(layer.name).targets},
                                  {"reads", names_of(rule.input, rule.skip)},
                                  {"writes", names_of(rule.output, rule.second_output)}});
    }
    for (const PlannedBuffer& buffer : plan_.buffers) {
      report["buffers"].push_back({{"name", buffer.name},
                                   {"tokens", {buffer.tokens.width, buffer.tokens.height}},
                                   {"bytes", buffer.bytes}});
    }
    report["preparation"] = json_of(plan_.preparation);
    for (const auto& phase : plan_.phases) report["phases"].push_back(json_of(phase));
    fmt::print("{}\n", report.dump(2));
  }

  static std::vector<std::string> names_of(std::string_view first, std::string_view second) {
    std::vector<std::string> names = {std::string(first)};
    if (!second.empty()) names.emplace_back(second);
    return names;
  }

  static std::string joined(const std::vector<std::string>& names) {
    std::string text;
    for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
    return text;
  }

  void print_text(uint32_t phase) const {
    std::set<std::string> targets;
    for (const auto& [name, code] : layers_)
      targets.insert(code.targets.begin(), code.targets.end());
    const layer_package::Preset& preset = *package_.network.preset;
    print_rows(
        {{"Preset", fmt::format("{}: {} layers, {} phases, {} prep steps", preset.name,
                                preset.layers.size(), preset.phases, plan_.preparation.size())},
         {"Code", fmt::format("{}, for {}", code_, joined({targets.begin(), targets.end()}))},
         {"Checksums", package_.manifest.sha256 ? "all match" : "none are given"},
         {"Base grid", shown(plan_.buffers[layer_package::kInputBuffer].tokens) + " tokens"},
         {"Input", fmt::format("{} bytes", bytes_of_callers(layer_package::kInputBuffer))},
         {"Output", fmt::format("{} bytes", bytes_of_callers(layer_package::kOutputBuffer))},
         {"Memory", format_bytes(executor_bytes(package_, plan_.buffers)) + " more"}});
    fmt::print("\nPhase {}\n", phase);
    std::vector<Row> rows = {
        {"LAYER", "ENTRY", "TOKENS", "SHIFT", "GRID", "BLOCK", "READS", "WRITES"}};
    for (const PlannedLaunch& launch : plan_.phases[phase]) {
      const layer_package::LayerRule& rule = preset.layers[launch.layer];
      rows.push_back({std::to_string(launch.layer), launch.entry, shown(launch.tokens),
                      fmt::format("{},{}", launch.shift.x, launch.shift.y),
                      fmt::format("{} x {}", launch.grid.x, launch.grid.y),
                      fmt::format("{} x {} x {}", launch.block.x, launch.block.y, launch.block.z),
                      joined(names_of(rule.input, rule.skip)),
                      joined(names_of(rule.output, rule.second_output))});
    }
    print_rows(rows);
  }

  PackageArguments arguments_;
  std::string code_;
  layer_package::Package package_;
  layer_package::PackageCode layers_;
  layer_package::LaunchPlan plan_;
};

}  // namespace

std::unique_ptr<Command> package_command() { return std::make_unique<PackageCommands>(); }
std::unique_ptr<Command> package_inspect_command() { return std::make_unique<InspectPackage>(); }

}  // namespace outboard::cli
