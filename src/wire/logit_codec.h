// A read of logits as Data frames: one for each row that shrinks, and plain ones for the others.
#pragma once

#include <functional>

#include "wire/logit_math.h"
#include "wire/messages.h"

namespace outboard::wire {

/// Throws invalid_argument unless `bytes` are whole rows, and the precision is one of ours.
void check_logit_rows(const LogitRows& rows, uint64_t bytes);

/// Keeps its memory from one read to the next: at most some rows' worth.
class LogitEncoder {
 public:
  /// The bytes last for the call.
  using Sink = std::function<void(Coding, std::span<const std::byte>)>;

  /// Begins a read. `rows` has been checked, or is empty for a read of anything else.
  void start(const LogitRows& rows);
  /// Takes the read's next bytes, which may begin and end within a row.
  void encode(std::span<const std::byte> piece, const Sink& sink);
  /// If not, the pieces pass as they are.
  bool shrinks() const;

 private:
  void encode_row(std::span<const std::byte> row, const Sink& sink);

  LogitRows rows_;
  std::vector<std::byte> partial_row_;
  std::vector<std::byte> payload_;
  TopSelector selector_;
};

/// Expands a frame's payload into `row`. Throws a protocol Error if it is not what `precision`
/// allows, or does not describe a row of that length.
void decode_logit_row(LogitPrecision precision, Coding coding, std::span<const std::byte> payload,
                      std::span<std::byte> row);

}  // namespace outboard::wire
