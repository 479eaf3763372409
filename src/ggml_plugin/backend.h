// The objects and function tables through which ggml sees a device.
#pragma once

#include <memory>
#include <string>

#include "ggml_plugin/session.h"

namespace outboard::plugin {

class Device;

/// One of ggml's objects as this host lays it out, and after it what the host never looks at.
struct Object {
  Words words{};
  Device* device = nullptr;
};

/// One workspace, offered to ggml as a GPU. ggml keeps pointers into it.
class Device {
 public:
  /// `name` is ggml's for the device and `source` the user's. Throws if the host's tables are not
  /// the ones we know.
  Device(std::string name, const std::string& source, std::unique_ptr<Workspace> workspace,
         const Host& host, void* registry, LogitPrecision logits = {});
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  /// A ggml_backend_dev_t.
  void* handle() { return &device_; }
  Session& session() { return session_; }

 private:
  friend struct Entries;

  Object device_;
  Object buffer_type_;
  Object backend_;  // Streams need no state of their own, so each is a copy of this.
  Words buffer_table_{};
  Session session_;
  std::string name_;
  std::string description_;
};

/// The version of ggml's back-end interface that the host's tables belong to.
int interface_version(const Host& host);

}  // namespace outboard::plugin
