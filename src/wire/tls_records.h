#pragma once

#include <openssl/types.h>

#include <exception>
#include <vector>

#include "wire/byte_stream.h"

namespace outboard::wire {

/// The buffers between OpenSSL and a stream. OpenSSL moves a record of 16 kB at a time, and reads
/// its header apart; here one system call moves many. For one thread at a time.
class RecordBuffers {
 public:
  explicit RecordBuffers(ByteStream& stream) : stream_(stream) {}
  RecordBuffers(const RecordBuffers&) = delete;
  RecordBuffers& operator=(const RecordBuffers&) = delete;

  /// Makes `connection` read and write here. It must not outlive this.
  void attach(SSL* connection);

  /// Whether something has arrived that OpenSSL has not taken.
  bool has_unread() const { return !unread_.empty(); }
  /// Throws what the stream threw while OpenSSL was reading, if it did.
  void rethrow() const;

  /// Sends what there is room for, and returns whether that was all.
  bool flush();

 private:
  /// Reads from the stream if nothing is unread, and returns whether something is now.
  bool fill();
  static int on_read(BIO* bio, char* bytes, size_t size, size_t* count) noexcept;
  static int on_write(BIO* bio, const char* bytes, size_t size, size_t* count) noexcept;

  ByteStream& stream_;
  std::vector<std::byte> input_;
  std::span<const std::byte> unread_;  // Within input_.
  std::vector<std::byte> output_;
  size_t sent_ = 0;  // Of output_.
  bool heard_ = false;
  std::exception_ptr failure_;
};

}  // namespace outboard::wire
