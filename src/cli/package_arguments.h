#pragma once

#include "cli/command.h"
#include "cli/numbers.h"
#include "models/layer_package/package.h"

namespace outboard::cli {

/// What `package inspect` and `package run` both take.
struct PackageArguments {
  std::string folder;
  std::string size = "1920x1080";
  std::string phase = "0";
  bool json = false;

  Usage added_to(Usage usage, const char* phase_help) {
    usage.options.insert(
        usage.options.begin(),
        {{"size", "WxH", "Preset M's render size, or preset K's output size", &size},
         {"phase", "N", phase_help, &phase},
         {"json", "", "Print the report as JSON", &json}});
    usage.positionals = {{"folder", "FOLDER", "The package, which has hipnet.bin", &folder, ""}};
    return usage;
  }

  layer_package::Extent checked_size() const {
    require(!folder.empty(), "name the package's folder");
    return layer_package::parse_extent(size);
  }

  /// Also refuses a size that the preset does not take.
  uint32_t checked_phase(const layer_package::Preset& preset) const {
    preset.base_grid(checked_size());
    return parse_number(phase, "--phase", 0, preset.phases - 1);
  }

  /// A bad file is no wrong call.
  layer_package::Package read() const {
    checked_size();
    layer_package::Package package;
    run_checked([&] {
      package = layer_package::read_package(folder);
      return 0;
    });
    return package;
  }
};

}  // namespace outboard::cli
