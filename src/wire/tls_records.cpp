#include "wire/tls_records.h"

#include <openssl/ssl.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "wire/tls.h"

namespace outboard::wire {
namespace {

// The buffer grows only when it is filled, so a peer that has proved nothing gets little memory.
constexpr size_t kFirstReadAhead = 4 << 10;
constexpr size_t kMaxReadAhead = 256 << 10;

// Every first message is a handshake record, or an alert that refuses one.
bool starts_record(std::byte first) {
  return first == std::byte{SSL3_RT_HANDSHAKE} || first == std::byte{SSL3_RT_ALERT};
}

}  // namespace

void RecordBuffers::attach(SSL* connection) {
  static const BIO_METHOD* const kMethod = [] {
    BIO_METHOD* method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "outboard");
    if (method == nullptr) throw std::bad_alloc();
    BIO_meth_set_read_ex(method, on_read);
    BIO_meth_set_write_ex(method, on_write);
    BIO_meth_set_ctrl(method, [](BIO*, int command, long, void*) -> long {
      return command == BIO_CTRL_FLUSH ? 1 : 0;
    });
    return method;
  }();
  BIO* bio = BIO_new(kMethod);
  if (bio == nullptr) throw std::bad_alloc();
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(connection, bio, bio);
}

bool RecordBuffers::fill() {
  if (!unread_.empty()) return true;
  if (unread_.data() == input_.data() + input_.size() && input_.size() < kMaxReadAhead) {
    input_.resize(std::max(kFirstReadAhead, 4 * input_.size()));
    unread_ = {};
  }
  unread_ = std::span(input_).first(stream_.receive_some(input_));
  if (unread_.empty()) return false;
  if (!std::exchange(heard_, true) && !starts_record(unread_.front())) {
    throw NotTls("it does not use TLS");
  }
  return true;
}

void RecordBuffers::rethrow() const {
  if (failure_) std::rethrow_exception(failure_);
}

bool RecordBuffers::flush() {
  if (output_.empty()) return true;
  sent_ += stream_.send_some(std::span(output_).subspan(sent_), {});
  if (sent_ < output_.size()) return false;
  output_.clear();
  sent_ = 0;
  return true;
}

int RecordBuffers::on_read(BIO* bio, char* bytes, size_t size, size_t* count) noexcept {
  auto& self = *static_cast<RecordBuffers*>(BIO_get_data(bio));
  BIO_clear_retry_flags(bio);
  *count = 0;
  try {
    if (!self.fill()) {
      BIO_set_retry_read(bio);
      return 0;
    }
  } catch (...) {
    self.failure_ = std::current_exception();
    return 0;
  }
  *count = std::min(size, self.unread_.size());
  std::memcpy(bytes, self.unread_.data(), *count);
  self.unread_ = self.unread_.subspan(*count);
  return 1;
}

int RecordBuffers::on_write(BIO* bio, const char* bytes, size_t size, size_t* count) noexcept {
  auto& self = *static_cast<RecordBuffers*>(BIO_get_data(bio));
  const std::span record = std::as_bytes(std::span(bytes, size));
  try {
    self.output_.insert(self.output_.end(), record.begin(), record.end());
  } catch (...) {
    self.failure_ = std::current_exception();
    return 0;
  }
  *count = size;
  return 1;
}

}  // namespace outboard::wire
