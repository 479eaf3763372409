// The bytes of a write or a read, as a series of Data frames.
#pragma once

#include "wire/channel.h"
#include "wire/run_length.h"

namespace outboard::wire {

void send_plain(Channel& channel, std::span<const std::byte> bytes);
/// Codes each frame by run length where that pays. `scratch` only saves allocations.
void send_coded(Channel& channel, std::span<const std::byte> bytes, std::vector<ByteRun>& scratch);

/// Takes the Data frames that follow a Write, in pieces of the caller's choosing.
class TransferReader {
 public:
  TransferReader(Channel& channel, uint64_t bytes) : channel_(channel), left_(bytes) {}

  void read(std::span<std::byte> piece);
  /// Passes over what has not been read, so that the channel stands at the next request.
  void skip_rest();

 private:
  void advance();

  Channel& channel_;
  uint64_t left_;
  Coding coding_ = Coding::plain;
  ByteRun run_;
};

}  // namespace outboard::wire
