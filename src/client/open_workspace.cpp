#include "client/open_workspace.h"

#include <charconv>
#include <cstdlib>
#include <map>
#include <mutex>

#include "base/log.h"
#include "client/remote_workspace.h"
#include "device/local_devices.h"
#include "runtime/local_workspace.h"

namespace outboard {
namespace {

class LocalEngines {
 public:
  std::shared_ptr<Engine> open(std::string_view name) {
    const std::lock_guard lock(mutex_);
    std::weak_ptr<Engine>& by_given_name = engines_[std::string(name)];
    if (auto engine = by_given_name.lock()) return engine;
    OpenedDevice opened = open_local_device(name);
    if (!opened.note.empty()) log::info("auto chose the CPU: {}", opened.note);
    // `auto`, `gpu` and `gpu:0` may all be one device.
    std::weak_ptr<Engine>& by_own_name = engines_[opened.device->info().name];
    std::shared_ptr<Engine> engine = by_own_name.lock();
    if (!engine) engine = std::make_shared<Engine>(std::move(opened.device));
    by_own_name = engine;
    by_given_name = engine;
    return engine;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Engine>> engines_;
};

// Never destroyed: a host may call the plugin while it exits.
LocalEngines& local_engines() {
  static auto* const engines = new LocalEngines;
  return *engines;
}

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t") + 1 - first);
}

}  // namespace

std::unique_ptr<Workspace> open_workspace(std::string_view device,
                                          const WorkspaceOptions& options) {
  if (is_local_device_name(device)) {
    auto workspace = std::make_unique<LocalWorkspace>(local_engines().open(device), options);
    log::info("using {} on this machine", workspace->device().summary());
    return workspace;
  }
  const wire::Address address = wire::Address::parse(device);
  auto workspace = std::make_unique<RemoteWorkspace>(address, options);
  log::info("using {} on {}", workspace->device().summary(), address.text());
  return workspace;
}

std::vector<std::string> split_device_list(std::string_view list) {
  if (trimmed(list).empty()) return {"auto"};
  std::vector<std::string> names;
  for (size_t start = 0; start <= list.size();) {
    const size_t end = std::min(list.find(',', start), list.size());
    names.emplace_back(trimmed(list.substr(start, end - start)));
    require(!names.back().empty(), "the device list '{}' has an empty name", list);
    start = end + 1;
  }
  return names;
}

wire::Address default_server() {
  const char* list = std::getenv("OUTBOARD_DEVICE");
  std::vector<std::string> servers = split_device_list(list != nullptr ? list : "");
  std::erase_if(servers, is_local_device_name);
  require(servers.size() <= 1, "OUTBOARD_DEVICE has {} servers: name one", servers.size());
  return wire::Address::parse(servers.empty() ? "127.0.0.1" : servers.front());
}

LogitPrecision parse_logit_precision(std::string_view text) {
  if (text == "exact") return {};
  if (text == "f16") return {LogitPrecision::Kind::f16};
  constexpr std::string_view kTop = "top:";
  LogitPrecision top{LogitPrecision::Kind::top};
  const bool parsed =
      text.starts_with(kTop) &&
      std::from_chars(text.begin() + kTop.size(), text.end(), top.keep).ptr == text.end();
  require(parsed && top.is_valid(),
          "'{}' (from --logits or OUTBOARD_LOGITS) is not exact, f16 or top:K with K from 1 to {}",
          text, LogitPrecision::kMaxKeep);
  return top;
}

}  // namespace outboard
