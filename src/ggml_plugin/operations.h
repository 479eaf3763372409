// One ggml node in Outboard's terms.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "device/device_info.h"
#include "ggml_plugin/host.h"
#include "ggml_plugin/rules/expansion.h"

namespace outboard::plugin {

/// Reads a host's types and operations by their names. For any number of threads.
class Vocabulary {
 public:
  explicit Vocabulary(const Host& host);

  std::optional<Type> type_of(const ggml::Tensor& tensor) const;
  /// Throws for a type that Outboard lacks.
  Layout layout_of(const ggml::Tensor& tensor) const;

  /// False for views, and for known operations on no elements.
  bool computes(const ggml::Tensor& node) const;
  /// For a node that computes. Throws with the reason if Outboard has nothing that means the same.
  void expand(const ggml::Tensor& node, NodeSink& sink) const;
  /// Empty if the device can run the node; otherwise the reason why not.
  std::string refusal(const ggml::Tensor& node, const DeviceInfo& device) const;

 private:
  /// Finds a number's name in one of our tables when it first comes: ggml does not tell how many
  /// numbers there are, and crashes if asked for the name of one too many.
  class Index {
   public:
    using Naming = const char* (*)(int32_t);
    using Search = int (*)(std::string_view);
    Index(Naming name_of, Search search) : name_of_(name_of), search_(search) {}
    /// Negative if the table has no such name.
    int operator[](int32_t number) const;

   private:
    Naming name_of_;
    Search search_;
    mutable std::array<std::atomic<int16_t>, 256> found_{};  // The position + 2; 0 until asked.
  };

  /// Null if there is none.
  const Rule* rule_of(const ggml::Tensor& node) const;

  Index types_;
  Index ops_;
  Index unary_functions_;
  Index gate_functions_;
};

}  // namespace outboard::plugin
