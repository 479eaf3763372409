
#include <algorithm>
#include <optional>

#include "base/text.h"
#include "cli/command.h"
#include "cli/device_check.h"
#include "cli/json.h"
#include "cli/link_arguments.h"
#include "client/control.h"
#include "client/open_workspace.h"
#include "device/local_devices.h"

namespace outboard::cli {
namespace {

struct Entry {
  std::string name;  ///< As --device takes it.
  DeviceInfo device;
  std::optional<MemoryReport> server_memory;
};

struct Report {
  std::vector<Entry> entries;
  std::string no_gpu_reason;
  std::vector<std::pair<std::string, std::string>> failures;  ///< Address and reason.
};

Report survey(std::string_view list) {
  std::vector<wire::Address> servers;
  for (const std::string& name : split_device_list(list)) {
    if (!is_local_device_name(name)) servers.push_back(wire::Address::parse(name));
  }
  const LocalDevices local = list_local_devices();
  Report report{.no_gpu_reason = local.note};
  for (const DeviceInfo& device : local.devices) report.entries.push_back({device.name, device});
  for (const wire::Address& address : servers) {
    try {
      const wire::Welcome welcome = describe_server(address);
      report.entries.push_back({address.text(), welcome.device, welcome.memory});
    } catch (const Error& error) {
      report.failures.emplace_back(address.text(), error.what());
    }
  }
  return report;
}

const char* name_of(DeviceKind kind) {
  switch (kind) {
    case DeviceKind::cpu: return "cpu";
    case DeviceKind::cuda: return "cuda";
    case DeviceKind::hip: return "hip";
  }
  return "unknown";
}

void print_json(const Report& report) {
  Json json = {{"devices", Json::array()}, {"failures", Json::array()}};
  for (const auto& [name, device, server_memory] : report.entries) {
    Json item = {{"name", name},
                 {"remote", server_memory.has_value()},
                 {"kind", name_of(device.kind)},
                 {"description", device.description},
                 {"memory_bytes", device.memory_bytes}};
    if (server_memory) {
      item["limit_bytes"] = server_memory->total_bytes;
      item["free_bytes"] = server_memory->free_bytes;
    }
    json["devices"].push_back(item);
  }
  for (const auto& [name, reason] : report.failures) {
    json["failures"].push_back({{"name", name}, {"error", reason}});
  }
  if (!report.no_gpu_reason.empty()) json["no_gpu_reason"] = report.no_gpu_reason;
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_table(const Report& report) {
  size_t width = 0;
  for (const Entry& entry : report.entries) width = std::max(width, entry.name.size());
  for (const auto& [name, device, server_memory] : report.entries) {
    const std::string memory =
        server_memory ? fmt::format("{} of {} free", format_bytes(server_memory->free_bytes),
                                    format_bytes(server_memory->total_bytes))
                      : format_bytes(device.memory_bytes);
    fmt::print("{:{}}  {:4}  {}, {}\n", name, width, name_of(device.kind), device.description,
               memory);
  }
  if (!report.no_gpu_reason.empty()) fmt::print(stderr, "no local GPU: {}\n", report.no_gpu_reason);
}

class Devices final : public Command {
 public:
  Usage usage() override {
    return link_.added_to(
        {"devices",
         "List this machine's devices, and those of the servers named",
         "outboard devices --device 127.0.0.1:8099",
         {{"device", "HOST[:PORT][,...]", "Servers to ask; with --check, the local devices to test",
           &servers_},
          {"check", "", "Test the kernels against the reference, and print a report", &check_},
          {"json", "", "Print the report as JSON", &json_}}});
  }

  int run() override {
    if (check_) return check_devices(servers_, json_) ? 0 : kExitFailure;
    link_.apply();
    const Report report = survey(servers_);
    if (json_) {
      print_json(report);
    } else {
      print_table(report);
    }
    for (const auto& failure : report.failures)
      fmt::print(stderr, "outboard: {}\n", failure.second);
    return report.failures.empty() ? 0 : kExitFailure;
  }

 private:
  std::string servers_;
  bool check_ = false;
  bool json_ = false;
  LinkArguments link_;
};

}  // namespace

std::unique_ptr<Command> devices_command() { return std::make_unique<Devices>(); }

}  // namespace outboard::cli
