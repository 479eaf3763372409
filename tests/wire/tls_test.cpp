#include "wire/tls.h"

#include <gtest/gtest.h>
#include <openssl/ssl.h>
#include <openssl/x509.h>

#include <algorithm>
#include <future>
#include <random>

#include "wire/expect_error.h"
#include "wire/tls_stream.h"
#include "wire/token_keys.h"

namespace outboard::wire {
namespace {

using namespace std::chrono_literals;
using Bytes = std::vector<std::byte>;

// One direction of a link that holds only `room` bytes.
struct Lane {
  std::mutex mutex;
  Bytes queued;
  std::string seen;
  size_t room = 1 << 20;
  bool closed = false;
};

class LaneEnd final : public ByteStream {
 public:
  LaneEnd(Lane& out, Lane& in) : out_(out), in_(in) {}

  size_t send_some(std::span<const std::byte> first, std::span<const std::byte>) override {
    const std::lock_guard lock(out_.mutex);
    first = first.first(std::min(first.size(), out_.room - out_.queued.size()));
    out_.queued.insert(out_.queued.end(), first.begin(), first.end());
    if (out_.seen.size() < 4096) {
      out_.seen.append(reinterpret_cast<const char*>(first.data()), first.size());
    }
    return first.size();
  }
  size_t receive_some(std::span<std::byte> bytes) override {
    const std::lock_guard lock(in_.mutex);
    if (in_.queued.empty() && in_.closed) throw StreamClosed("the connection was closed");
    const size_t count = std::min(bytes.size(), in_.queued.size());
    std::copy_n(in_.queued.begin(), count, bytes.begin());
    in_.queued.erase(in_.queued.begin(), in_.queued.begin() + count);
    return count;
  }
  Readiness wait(Readiness wanted, Clock::duration timeout) override {
    if (timeout > 0s) std::this_thread::sleep_for(100us);
    const std::scoped_lock lock(in_.mutex, out_.mutex);
    return {wanted.readable && (!in_.queued.empty() || in_.closed),
            wanted.writable && out_.queued.size() < out_.room};
  }
  void finish_sending() noexcept override {
    const std::lock_guard lock(out_.mutex);
    out_.closed = true;
  }
  void interrupt() noexcept override { finish_sending(); }

 private:
  Lane& out_;
  Lane& in_;
};

std::span<const std::byte> text_bytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

class Tls : public testing::Test {
 protected:
  static Clock::time_point in_time() { return Clock::now() + 60s; }

  std::future<Token> accept() {
    return std::async(std::launch::async, [&] { return accept_tls(server, tokens, in_time()); });
  }
  Token pair(const std::string& secret) {
    std::future<Token> accepted = accept();
    connect_tls(client, secret, in_time());
    return accepted.get();
  }

  std::vector<Token> tokens = {admin_token(make_secret()), {"guest", make_secret(), false, 99}};
  Lane up;
  Lane down;
  std::unique_ptr<ByteStream> client = std::make_unique<LaneEnd>(up, down);
  std::unique_ptr<ByteStream> server = std::make_unique<LaneEnd>(down, up);
};

TEST_F(Tls, TheServerLearnsWhichTokenAndAnOnlookerNothing) {
  EXPECT_EQ(pair(tokens[1].secret).name, "guest");
  EXPECT_EQ(client->send_some(text_bytes("a private "), text_bytes("prompt")), 16);
  std::string received(20, ' ');
  EXPECT_EQ(server->receive_some(std::as_writable_bytes(std::span(received))), 16);
  EXPECT_EQ(received, "a private prompt    ");
  for (const std::string& hidden : {tokens[1].secret, tokens[1].name, std::string("private")}) {
    EXPECT_EQ(up.seen.find(hidden), std::string::npos);
  }
  EXPECT_NE(make_identity(tokens[1].secret), make_identity(tokens[1].secret));
}

TEST_F(Tls, UsesAFreshKeyExchangeAndGivesNoTicket) {
  pair(tokens[0].secret);
  SSL* connection = dynamic_cast<TlsStream&>(*client).connection();
  EXPECT_STREQ(SSL_get_cipher_name(connection), "TLS_AES_128_GCM_SHA256");
  EVP_PKEY* exchanged = nullptr;
  ASSERT_EQ(SSL_get_peer_tmp_key(connection, &exchanged), 1);
  EXPECT_EQ(EVP_PKEY_get_id(exchanged), EVP_PKEY_X25519);
  EVP_PKEY_free(exchanged);
  EXPECT_TRUE(down.queued.empty());
}

TEST_F(Tls, AWrongTokenIsRefusedOnBothSides) {
  std::future<Token> accepted = accept();
  EXPECT_THROW(connect_tls(client, make_secret(), in_time()), Unauthorised);
  EXPECT_THROW(accepted.get(), Unauthorised);
}

TEST_F(Tls, ARecordedHandshakeCannotBePlayedAgain) {
  pair(tokens[0].secret);
  Lane again;
  Lane answer;
  std::unique_ptr<ByteStream> second = std::make_unique<LaneEnd>(answer, again);
  LaneEnd(again, answer).send_some(text_bytes(up.seen), {});
  EXPECT_THROW(accept_tls(second, tokens, in_time()), Unauthorised);
}

TEST_F(Tls, AServerWithACertificateAndNoTokenIsRefused) {
  SSL_CTX* context = SSL_CTX_new(TLS_server_method());
  EVP_PKEY* key = EVP_EC_gen("P-256");
  X509* certificate = X509_new();
  X509_set_pubkey(certificate, key);
  X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
  X509_gmtime_adj(X509_getm_notAfter(certificate), 600);
  X509_sign(certificate, key, EVP_sha256());
  ASSERT_EQ(SSL_CTX_use_cert_and_key(context, certificate, key, nullptr, 1), 1);
  TlsStream impostor(context, *server);
  SSL_set_accept_state(impostor.connection());
  auto served = std::async(std::launch::async, [&] { impostor.shake_hands(in_time()); });
  EXPECT_THROW(connect_tls(client, tokens[0].secret, in_time()), Unauthorised);
  EXPECT_TRUE(fails_with(ErrorCode::link_failure, {"alert"}, [&] { served.get(); }));
  X509_free(certificate);
  EVP_PKEY_free(key);
  SSL_CTX_free(context);
}

TEST_F(Tls, APlainPeerIsToldApartAndCanStillBeAnswered) {
  client->send_some(text_bytes("OUTBOARD"), {});
  EXPECT_THROW(accept_tls(server, tokens, in_time()), NotTls);
  EXPECT_EQ(down.seen, "");
  server->send_some(text_bytes("OUTBOARD"), {});
  EXPECT_THROW(connect_tls(client, tokens[0].secret, in_time()), NotTls);
}

TEST_F(Tls, ASilentPeerRunsIntoTheDeadline) {
  EXPECT_TRUE(fails_with(ErrorCode::link_failure, {"timed out"},
                         [&] { accept_tls(server, tokens, Clock::now() + 20ms); }));
}

TEST_F(Tls, HalfARecordIsNotReadableAndAnAlteredOneBreaksTheStream) {
  pair(tokens[0].secret);
  client->send_some(text_bytes("hello"), {});
  const std::byte last = up.queued.back();
  up.queued.pop_back();
  EXPECT_FALSE(server->wait({.readable = true}, 1ms));
  up.queued.push_back(~last);
  EXPECT_TRUE(server->wait({.readable = true}, 1ms));
  Bytes received(5);
  EXPECT_THROW(server->receive_some(received), StreamClosed);
}

TEST_F(Tls, WhatWasSentBeforeTheEndArrives) {
  pair(tokens[0].secret);
  server->send_some(text_bytes("why"), {});
  server->finish_sending();
  Bytes received(9);
  EXPECT_EQ(client->receive_some(received), 3);
  EXPECT_THROW(client->receive_some(received), StreamClosed);
}

// More sends than one key is used for, through a link that is often full.
TEST_F(Tls, BytesReportedAsSentArriveWithoutAnotherCall) {
  pair(tokens[0].secret);
  std::mt19937 random(1);
  Bytes sent(6 << 20);
  for (size_t index = 0; index < sent.size(); index += 61) sent[index] = std::byte(random());
  Bytes received(sent.size());
  size_t reported = 0;
  size_t arrived = 0;
  int calls = 0;
  for (; reported < sent.size(); ++calls) {
    const size_t most = calls % 200 == 0 ? 200'000 : 4000;
    const auto rest = std::span(sent).subspan(reported);
    const auto offer = rest.first(std::min<size_t>(rest.size(), 1 + random() % most));
    const size_t split = random() % offer.size();
    size_t taken = 0;
    while (taken < offer.size()) {
      up.room = 1 + random() % (2 * most);
      taken +=
          client->send_some(offer.subspan(std::min(taken, split), split - std::min(taken, split)),
                            offer.subspan(std::max(taken, split)));
      while (server->wait({.readable = true}, {})) {
        const auto space = std::span(received).subspan(arrived);
        arrived +=
            server->receive_some(space.first(std::min<size_t>(space.size(), 1 + random() % most)));
      }
    }
    reported += taken;
    ASSERT_EQ(arrived, reported);
  }
  EXPECT_GT(calls, 2048);
  EXPECT_TRUE(received == sent);
}

}  // namespace
}  // namespace outboard::wire
