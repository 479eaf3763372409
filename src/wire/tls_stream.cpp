#include "wire/tls_stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <new>
#include <utility>

#include "wire/tls.h"

namespace outboard::wire {
namespace {

// Large enough that system calls cost little, and small enough that the peer decrypts one batch
// while the next is encrypted. With its records' overhead it fits the kernel's largest segment.
constexpr size_t kBatchBytes = 65000;
// Far below what one AES-GCM key may protect, so that every model's upload takes this path.
constexpr size_t kBatchesPerKey = 1024;

}  // namespace

TlsStream::TlsStream(SSL_CTX* context, ByteStream& carrier)
    : carrier_(carrier), records_(carrier), connection_(SSL_new(context), SSL_free) {
  if (!connection_) throw std::bad_alloc();
  records_.attach(connection());
}

void TlsStream::shake_hands(Clock::time_point deadline) {
  while (true) {
    ERR_clear_error();
    const int result = SSL_do_handshake(connection());
    while (!records_.flush()) await_carrier({.writable = true}, deadline);
    if (result == 1) return;
    check_stop(result);
    await_carrier({.readable = true}, deadline);
  }
}

void TlsStream::await_carrier(Readiness wanted, Clock::time_point deadline) {
  const Clock::time_point now = Clock::now();
  if (now >= deadline) fail(ErrorCode::link_failure, "the TLS handshake timed out");
  carrier_.wait(wanted, deadline - now);
}

// Bytes that have been encrypted cannot be given back. So while their records wait for room, the
// last of them is reported as not sent: the caller comes again, and nothing is left behind here.
size_t TlsStream::send_some(std::span<const std::byte> first, std::span<const std::byte> second) {
  const std::lock_guard lock(mutex_);
  if ((first.empty() && second.empty()) || !records_.flush()) return 0;
  size_t taken = 0;
  const auto take = [&](size_t most) {
    std::span<const std::byte>& part = first.empty() ? second : first;
    const std::span piece = part.first(std::min(most, part.size()));
    part = part.subspan(piece.size());
    taken += piece.size();
    return piece;
  };
  if (std::exchange(byte_withheld_, false)) take(1);
  while (!byte_withheld_ && !(first.empty() && second.empty())) {
    const std::span head = take(kBatchBytes);
    encrypt(head);
    encrypt(take(kBatchBytes - head.size()));
    byte_withheld_ = !records_.flush();
    if (++batches_under_key_ == kBatchesPerKey) {
      SSL_key_update(connection(), SSL_KEY_UPDATE_NOT_REQUESTED);
      batches_under_key_ = 0;
    }
  }
  return byte_withheld_ ? taken - 1 : taken;
}

void TlsStream::encrypt(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  ERR_clear_error();
  size_t written = 0;
  const int result = SSL_write_ex(connection(), bytes.data(), bytes.size(), &written);
  if (result == 1) return;
  check_stop(result);
  throw StreamClosed("TLS stopped in the middle of a record");
}

size_t TlsStream::receive_some(std::span<std::byte> bytes) {
  const std::lock_guard lock(mutex_);
  ERR_clear_error();
  size_t done = 0;
  try {
    if (failure_) std::rethrow_exception(failure_);
    while (done < bytes.size()) {
      size_t count = 0;
      const int result = SSL_read_ex(connection(), &bytes[done], bytes.size() - done, &count);
      if (result != 1) check_stop(result);
      done += count;
      if (result != 1 || !records_.has_unread()) break;
    }
  } catch (const Error&) {
    if (done == 0) throw;  // Otherwise the next call does.
  }
  return done;
}

// Half a record is not readable: callers take "ready" to mean that a byte can be had.
Readiness TlsStream::wait(Readiness wanted, Clock::duration timeout) {
  const Clock::time_point start = Clock::now();
  if (wanted.readable && has_plaintext(false)) {
    return {true, wanted.writable && carrier_.wait({.writable = true}, {}).writable};
  }
  while (true) {
    const Clock::duration left = std::max(timeout - (Clock::now() - start), Clock::duration{});
    Readiness ready = carrier_.wait(wanted, left);
    if (!ready) return ready;
    ready.readable = ready.readable && has_plaintext(true);
    if (ready || left == Clock::duration{}) return ready;
  }
}

bool TlsStream::has_plaintext(bool carrier_is_readable) try {
  const std::lock_guard lock(mutex_);
  if (failure_ || SSL_pending(connection()) > 0) return true;
  if (!carrier_is_readable && !records_.has_unread()) return false;
  ERR_clear_error();
  std::byte next{};
  size_t count = 0;
  const int result = SSL_peek_ex(connection(), &next, 1, &count);
  if (result != 1) check_stop(result);
  return result == 1;
} catch (const Error&) {
  return true;  // A broken stream is ready, and the next transfer says why.
}

void TlsStream::check_stop(int result) {
  if (!failure_ && SSL_get_error(connection(), result) == SSL_ERROR_WANT_READ) return;
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();  // The queue belongs to a thread of the host program's.
  try {
    if (failure_) std::rethrow_exception(failure_);
    records_.rethrow();
    if (reason == nullptr) throw StreamClosed("the connection was closed");
    if (!owned_) throw Unauthorised(fmt::format("the TLS handshake failed ({})", reason));
    throw StreamClosed(fmt::format("the connection broke (TLS: {})", reason));
  } catch (...) {
    failure_ = std::current_exception();
    throw;
  }
}

}  // namespace outboard::wire
