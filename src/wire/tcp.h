#pragma once

#include <memory>

#include "wire/address.h"
#include "wire/byte_stream.h"

namespace outboard::wire {

/// Whether every address of the host is this machine's own. Throws if it has none.
bool is_loopback(const Address& address);

/// It breaks about a minute after its peer's machine has stopped answering, whether or not anything
/// is being sent.
class TcpConnection : public ByteStream {
 public:
  /// The shortest of the last minutes, since the mean includes delayed acknowledgements. Safe from
  /// any thread.
  virtual double round_trip_seconds() = 0;
  /// Whether the peer is at a loopback address, or at the address that this end has.
  virtual bool stays_on_this_machine() = 0;
};

/// Tries each of the host's addresses. Throws link_failure with the reason alone.
std::unique_ptr<TcpConnection> connect_tcp(const Address& address, Clock::duration timeout);

class TcpListener {
 public:
  struct Accepted {
    std::unique_ptr<TcpConnection> stream;  ///< Null if nobody came.
    Address peer;
  };

  /// Throws link_failure.
  explicit TcpListener(const Address& address);
  ~TcpListener();
  TcpListener(const TcpListener&) = delete;
  TcpListener& operator=(const TcpListener&) = delete;

  /// With the port that the system chose, if 0 was asked for.
  const Address& address() const { return address_; }
  /// Throws link_failure if the system is out of descriptors or memory.
  Accepted accept(Clock::duration timeout);
  /// Stops listening and wakes `accept`, from any thread.
  void interrupt() noexcept;

 private:
  struct Acceptor;
  std::unique_ptr<Acceptor> acceptor_;
  Address address_;
};

}  // namespace outboard::wire
