#include "models/layer_package/launch_settings.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "base/error.h"

namespace outboard::layer_package {
namespace {

constexpr int kMostPostSteps = 8;
constexpr uint32_t kTeamThreads = 32;
constexpr uint32_t kPrepThreads = 128;

// What holds on every GPU. A kernel's own limit is known once it is loaded.
constexpr uint64_t kMostBlockThreads = 1024;
constexpr uint32_t kMostBlockDepth = 64;
constexpr uint32_t kMostGridRows = 65535;
constexpr uint64_t kMostRowThreads = INT32_MAX;

bool resembles_setting(std::string name) {
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  constexpr auto kParts = std::to_array<std::string_view>(
      {"d4r", "block_x", "block_y", "block_z", "grid_x", "grid_y", "prep_blocks", "key_slots"});
  return std::ranges::any_of(kParts, [&](auto part) { return name.find(part) != name.npos; });
}

/// Remembers which were asked for, so that the rest can be found.
class LaunchGlobals {
 public:
  explicit LaunchGlobals(const CodeImage& image) : unread_(image.globals) {}

  uint32_t take(const std::string& setting, uint32_t otherwise) {
    const auto found = unread_.extract("d4r_" + setting);
    if (found.empty()) return otherwise;
    require(found.mapped().bytes == sizeof(uint32_t), "{} has {} bytes, and must be a u32",
            found.key(), found.mapped().bytes);
    return found.mapped().value != 0 ? found.mapped().value : otherwise;
  }

  // Arrays and variables that start as 0 may be the module's own storage.
  void require_all_taken() const {
    for (const auto& [name, global] : unread_) {
      require(global.value == 0 || global.bytes > sizeof(uint64_t) || !resembles_setting(name),
              "the global {} would have no effect: it is misspelt, or its step is missing", name);
    }
  }

 private:
  std::map<std::string, Global> unread_;
};

EntryPoint within_limits(EntryPoint entry) {
  const Dimensions& block = entry.block;
  require(std::max(block.x, block.y) <= kMostBlockThreads && block.z <= kMostBlockDepth &&
              block.count() <= kMostBlockThreads,
          "{} has blocks of {} x {} x {} threads: the most is {} in all, and {} along z",
          entry.name, block.x, block.y, block.z, kMostBlockThreads, kMostBlockDepth);
  if (const std::optional<Dimensions>& grid = entry.grid) {
    require(uint64_t{grid->x} * block.x <= kMostRowThreads && grid->y <= kMostGridRows,
            "{} has a grid of {} x {} blocks, which is too large", entry.name, grid->x, grid->y);
  }
  return entry;
}

std::optional<EntryPoint> prep_of(const CodeImage& image, const std::string& name, int sharers,
                                  LaunchGlobals& globals) {
  const std::string prep = name + "_prep";
  const uint32_t blocks = globals.take("prep_blocks", 0);
  const uint32_t slots = globals.take("prep_key_slots", 1);
  if (!image.kernels.contains(prep)) {
    require(blocks == 0, "it sets d4r_prep_blocks, and has no entry point {}", prep);
    return std::nullopt;
  }
  require(blocks != 0, "it has {}, and does not set d4r_prep_blocks", prep);
  require(std::cmp_greater_equal(slots, sharers),
          "{} layers share it, and d4r_prep_key_slots has room for the weights of {}", sharers,
          slots);
  return within_limits({prep, Dimensions{blocks}, {kPrepThreads}});
}

std::vector<EntryPoint> steps_of(const CodeImage& image, const std::string& name,
                                 LaunchGlobals& globals) {
  require(image.kernels.contains(name), "it has no entry point {}", name);
  const Dimensions grid{globals.take("grid_x", 0), globals.take("grid_y", 1)};
  std::vector<EntryPoint> steps = {{name, {}, {kTeamThreads, 1, globals.take("block_z", 4)}}};
  for (int number = 1; number <= kMostPostSteps; ++number) {
    const std::string post = fmt::format("post{}", number);
    const std::string entry = fmt::format("{}_{}", name, post);
    if (!image.kernels.contains(entry)) break;
    require(grid.x != 0, "it has post steps, and does not set d4r_grid_x");
    steps.front().grid = grid;
    steps.push_back(
        {entry,
         Dimensions{globals.take(post + "_grid_x", grid.x), globals.take(post + "_grid_y", 1)},
         {globals.take(post + "_block_x", kTeamThreads), globals.take(post + "_block_y", 1),
          globals.take(post + "_block_z", 1)}});
  }
  std::ranges::transform(steps, steps.begin(), within_limits);
  return steps;
}

}  // namespace

LaunchSettings read_launch_settings(const CodeImage& image, const std::string& name, int sharers) {
  LaunchGlobals globals(image);
  LaunchSettings settings{.steps = steps_of(image, name, globals)};
  for (const std::string& kernel : image.kernels) {
    require(kernel.find(name) == kernel.npos || kernel == name + "_prep" ||
                std::ranges::count(settings.steps, kernel, &EntryPoint::name) > 0,
            "the entry point {} would never run: a layer has {}, then _prep, and _post1 to _post{} "
            "without a gap",
            kernel, name, kMostPostSteps);
  }
  settings.prep = prep_of(image, name, sharers, globals);
  globals.require_all_taken();
  return settings;
}

}  // namespace outboard::layer_package
