// What differs between the architectures.
#pragma once

#include <memory>

#include "models/swin/checkpoint.h"

namespace outboard::swin {

class Network {
 public:
  struct Summary {
    std::string_view architecture;
    int scale = 1;
    int64_t channels = 0;
    size_t blocks = 0;
    int64_t alignment = kWindow;
  };

  virtual ~Network() = default;
  virtual Summary summary() const = 0;
  /// As in Model.
  virtual int64_t padded(int64_t side) const = 0;
  virtual ValueId apply(Composer& composer, ValueId picture) const = 0;
};

/// Each is null if the checkpoint is of another architecture.
std::unique_ptr<Network> read_ngswin(Checkpoint& checkpoint);
/// Also reads Swin2SR, which is SwinIR with another block.
std::unique_ptr<Network> read_swinir(Checkpoint& checkpoint);

}  // namespace outboard::swin
