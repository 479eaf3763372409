#include <outboard/device.h>

#include <cstdlib>

#include "api/arrays/queue.h"
#include "api/barrier.h"
#include "api/open_device.h"
#include "client/control.h"
#include "client/open_workspace.h"
#include "device/local_devices.h"

namespace outboard::api {
namespace {

using arrays::Queue;
using arrays::Turn;

static_assert(static_cast<int>(DeviceKind::hip) == OUTBOARD_DEVICE_HIP &&
              static_cast<int>(Priority::high) == OUTBOARD_PRIORITY_HIGH);

outboard_device_properties properties_of(const DeviceInfo& device, const std::string& name) {
  outboard_device_properties properties{.memory_bytes = device.memory_bytes,
                                        .kind = static_cast<int>(device.kind),
                                        .ordinal = device.ordinal,
                                        .is_remote = is_local_device_name(name) ? 0 : 1};
  name.copy(properties.name, sizeof properties.name - 1);
  device.description.copy(properties.description, sizeof properties.description - 1);
  return properties;
}

wire::Address server_address(const char* given) {
  return given != nullptr ? wire::Address::parse(given) : default_server();
}

}  // namespace

std::string device_name(const char* given) {
  const std::string_view list = text_or(given, text_or(std::getenv("OUTBOARD_DEVICE"), ""));
  const std::vector<std::string> names = split_device_list(list);
  require(names.size() == 1, "name one device, not '{}'", list);
  return names.front();
}

std::unique_ptr<Workspace> open_device(const std::string& name, const WorkspaceOptions& options) {
  if (is_local_device_name(name) && is_forked_child()) {
    fail(ErrorCode::unsupported,
         "{} cannot be opened after a fork of a process that has used Outboard: spawn a new one",
         name);
  }
  return open_workspace(name, options);
}

// The C functions have C linkage, whatever their namespace.

OUTBOARD_API outboard_status outboard_device_count(int32_t* count) {
  return guarded([&] {
    non_null(count, "count") = static_cast<int32_t>(list_local_devices().devices.size());
  });
}

OUTBOARD_API outboard_status outboard_device_describe(int32_t index,
                                                      outboard_device_properties* properties) {
  return guarded([&] {
    const std::vector<DeviceInfo> devices = list_local_devices().devices;
    require(index >= 0 && index < std::ssize(devices), "the devices are numbered 0 to {}, not {}",
            devices.size() - 1, index);
    write_struct(properties, properties_of(devices[index], devices[index].name), "properties");
  });
}

OUTBOARD_API outboard_status outboard_device_open(const char* name,
                                                  const outboard_device_options* options,
                                                  outboard_device* device) {
  return guarded([&] {
    outboard_device& result = non_null(device, "device");
    const outboard_priority priority = read_options(options).priority;
    require(priority == OUTBOARD_PRIORITY_NORMAL || priority == OUTBOARD_PRIORITY_HIGH,
            "there is no priority {}", priority);
    const std::string chosen = device_name(name);
    std::unique_ptr<Workspace> workspace =
        open_device(chosen, {.priority = static_cast<Priority>(priority), .take_turns = false});
    result.id = add_handle(std::make_shared<Queue>(chosen, std::move(workspace)));
  });
}

OUTBOARD_API outboard_status outboard_device_close(outboard_device device) {
  return guarded([&] {
    if (const auto queue = take_handle<Queue>(device.id)) queue->close();
  });
}

OUTBOARD_API outboard_status
outboard_device_get_properties(outboard_device device, outboard_device_properties* properties) {
  return guarded([&] {
    const auto queue = find_handle<Queue>(device.id);
    write_struct(properties, properties_of(queue->device(), queue->name()), "properties");
  });
}

OUTBOARD_API outboard_status outboard_device_synchronize(outboard_device device) {
  return guarded(
      [&] { find_handle<Queue>(device.id)->in_turn([](Turn& turn) { turn.finish(); }); });
}

OUTBOARD_API outboard_status outboard_device_get_memory(outboard_device device,
                                                        outboard_memory_statistics* statistics) {
  return guarded([&] {
    find_handle<Queue>(device.id)->in_turn([&](Turn& turn) {
      const arrays::MemoryUse own = turn.store().use();
      const MemoryReport all = turn.workspace().memory();
      write_struct(statistics,
                   {.in_use_bytes = own.in_use_bytes,
                    .peak_bytes = own.peak_bytes,
                    .pooled_bytes = own.pooled_bytes,
                    .fragmentation = own.fragmentation,
                    .device_used_bytes = all.used_bytes,
                    .device_peak_bytes = all.peak_bytes,
                    .device_free_bytes = all.free_bytes,
                    .device_total_bytes = all.total_bytes},
                   "statistics");
    });
  });
}

OUTBOARD_API outboard_status outboard_device_trim(outboard_device device) {
  return guarded(
      [&] { find_handle<Queue>(device.id)->in_turn([](Turn& turn) { turn.store().trim(); }); });
}

OUTBOARD_API outboard_status outboard_server_status(const char* server, char** json) {
  return guarded([&] {
    char*& result = non_null(json, "json");
    const std::string text = query_status(server_address(server));
    result = new char[text.size() + 1]{};
    text.copy(result, text.size());
  });
}

OUTBOARD_API void outboard_text_free(char* text) { delete[] text; }

OUTBOARD_API outboard_status outboard_server_release(const char* server, uint32_t flags) {
  return guarded([&] {
    if (flags > (OUTBOARD_RELEASE_KEEP_MEMORY | OUTBOARD_RELEASE_DROP_ABSENT))
      fail(ErrorCode::unsupported, "this version does not know all of the flags {:#x}", flags);
    request_release(server_address(server),
                    {.keep_memory = (flags & OUTBOARD_RELEASE_KEEP_MEMORY) != 0,
                     .drop_absent = (flags & OUTBOARD_RELEASE_DROP_ABSENT) != 0});
  });
}

OUTBOARD_API outboard_status outboard_server_acquire(const char* server, const char* device) {
  return guarded(
      [&] { request_acquire(server_address(server), std::string(text_or(device, ""))); });
}

}  // namespace outboard::api
