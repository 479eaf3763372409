#pragma once

#include <memory>
#include <mutex>

#include "wire/tls_records.h"

namespace outboard::wire {

/// A TLS connection over another stream. `tls.cpp` chooses its keys.
class TlsStream final : public ByteStream {
 public:
  TlsStream(SSL_CTX* context, ByteStream& carrier);

  SSL* connection() { return connection_.get(); }
  void shake_hands(Clock::time_point deadline);
  /// Once the handshake has succeeded.
  void own(std::unique_ptr<ByteStream> carrier) { owned_ = std::move(carrier); }

  size_t send_some(std::span<const std::byte> first, std::span<const std::byte> second) override;
  size_t receive_some(std::span<std::byte> bytes) override;
  Readiness wait(Readiness wanted, Clock::duration timeout) override;
  // Frames carry their lengths, so a cut is seen without TLS's closing alert.
  void finish_sending() noexcept override { carrier_.finish_sending(); }
  void interrupt() noexcept override { carrier_.interrupt(); }

 private:
  void await_carrier(Readiness wanted, Clock::time_point deadline);
  void encrypt(std::span<const std::byte> bytes);
  bool has_plaintext(bool carrier_is_readable);
  /// After a call of OpenSSL's has not succeeded: throws, unless it only needs more input.
  void check_stop(int result);

  std::unique_ptr<ByteStream> owned_;
  ByteStream& carrier_;

  std::mutex mutex_;  // Never held while waiting.
  RecordBuffers records_;
  std::unique_ptr<SSL, void (*)(SSL*)> connection_;
  std::exception_ptr failure_;
  bool byte_withheld_ = false;
  size_t batches_under_key_ = 0;
};

}  // namespace outboard::wire
