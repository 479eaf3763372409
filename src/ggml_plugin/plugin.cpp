// The entry point, and what lives as long as the process.
#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>

#include "base/log.h"
#include "client/open_workspace.h"
#include "ggml_plugin/backend.h"

namespace outboard::plugin {
namespace {

struct Plugin;

/// A ggml_backend_reg.
struct Registry {
  int interface_version;
  const char* (*name)(Registry*);
  size_t (*device_count)(Registry*);
  void* (*device)(Registry*, size_t);
  void* (*find_function)(Registry*, const char*);
  Plugin* plugin;
};

struct Plugin {
  explicit Plugin(void* library) : host(library) {
    const char* mode = std::getenv("OUTBOARD_LOGITS");
    const LogitPrecision logits =
        parse_logit_precision(mode != nullptr && *mode != 0 ? mode : "exact");
    const char* list = std::getenv("OUTBOARD_DEVICE");
    for (const std::string& source : split_device_list(list != nullptr ? list : "")) {
      devices.emplace_back(fmt::format("Outboard{}", devices.size()), source,
                           open_workspace(source), host, &registry, logits);
    }
  }

  Host host;
  std::deque<Device> devices;
  Registry registry{
      interface_version(host),
      [](Registry*) { return "Outboard"; },
      [](Registry* self) { return self->plugin->devices.size(); },
      [](Registry* self, size_t index) { return self->plugin->devices[index].handle(); },
      [](Registry*, const char*) -> void* { return nullptr; },
      this};
};

// Never destroyed: hosts free their buffers from destructors of their own statics.
Plugin* plugin = nullptr;

void refuse_to_exit_cleanly_after_failure() {
  const auto failed = [](Device& device) { return device.session().failed_unnoticed(); };
  if (std::ranges::none_of(plugin->devices, failed)) return;
  log::error("a device failed, so this program's last results are not valid");
  static_cast<void>(std::fflush(nullptr));
  std::_Exit(EXIT_FAILURE);
}

// A program such as Python may have loaded ggml privately, where only its own handle finds it.
void* library_at(const void* address) {
  Dl_info info{};
  void* library =
      dladdr(address, &info) != 0 ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  return library != nullptr && dlsym(library, "ggml_init") != nullptr ? library : RTLD_DEFAULT;
}

// All of the devices or none, so that a number never comes to mean another device.
Registry* load(const void* caller) {
  try {
    plugin = new Plugin(library_at(caller));
  } catch (const std::exception& error) {
    log::error("no device for this program: {}", error.what());
    return nullptr;
  }
  static_cast<void>(std::atexit(refuse_to_exit_cleanly_after_failure));
  return &plugin->registry;
}

}  // namespace
}  // namespace outboard::plugin

extern "C" __attribute__((visibility("default"))) void* ggml_backend_init() {
  static void* const registry = outboard::plugin::load(__builtin_return_address(0));
  return registry;
}
