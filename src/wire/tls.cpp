#include "wire/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <array>

#include "base/log.h"
#include "wire/tls_stream.h"
#include "wire/token_keys.h"

namespace outboard::wire {
namespace {

constexpr std::array<uint8_t, 2> kAes128GcmSha256 = {0x13, 0x01};

// A client says goodbye, with a new handshake, while its program exits: by then OpenSSL would have
// taken itself apart. Only its first use can prevent that, so this runs as the code is loaded.
[[maybe_unused]] const int kKeptAtExit = OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);

struct Offer {
  Key identity;
  Key key;
};

struct Choice {
  std::span<const Token> tokens;
  const Token* chosen = nullptr;
};

// OpenSSL takes a pre-shared key in the form of a session to resume.
SSL_SESSION* session_keyed_by(SSL* connection, const Key& key) {
  SSL_SESSION* session = SSL_SESSION_new();
  if (session != nullptr && SSL_SESSION_set1_master_key(session, key.data(), key.size()) == 1 &&
      SSL_SESSION_set_cipher(session, SSL_CIPHER_find(connection, kAes128GcmSha256.data())) == 1 &&
      SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION) == 1) {
    return session;
  }
  SSL_SESSION_free(session);
  return nullptr;
}

int offer_key(SSL* connection, const EVP_MD*, const uint8_t** identity, size_t* identity_bytes,
              SSL_SESSION** session) noexcept {
  const auto& offer = *static_cast<const Offer*>(SSL_get_app_data(connection));
  *identity = offer.identity.data();
  *identity_bytes = offer.identity.size();
  *session = session_keyed_by(connection, offer.key);
  return *session != nullptr ? 1 : 0;
}

// Failing ends the handshake at the first unknown identity, so one message cannot ask for many.
int choose_key(SSL* connection, const uint8_t* identity, size_t identity_bytes,
               SSL_SESSION** session) noexcept try {
  auto& choice = *static_cast<Choice*>(SSL_get_app_data(connection));
  const auto found = std::ranges::find_if(choice.tokens, [&](const Token& token) {
    return is_identity_of({identity, identity_bytes}, token.secret);
  });
  if (found == choice.tokens.end()) return 0;
  choice.chosen = &*found;
  *session = session_keyed_by(connection, pre_shared_key(found->secret));
  return *session != nullptr ? 1 : 0;
} catch (const std::exception&) {
  return 0;
}

SSL_CTX* make_context() {
  SSL_CTX* context = SSL_CTX_new(TLS_method());
  if (context == nullptr || SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) != 1 ||
      SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) != 1 ||
      SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") != 1 ||
      SSL_CTX_set1_groups_list(context, "X25519:P-256") != 1) {
    SSL_CTX_free(context);
    ERR_clear_error();
    fail(ErrorCode::unsupported, "this system's OpenSSL does not offer TLS 1.3 with AES-128-GCM");
  }
  // Whatever the system's settings say, every connection gets keys that the token alone cannot
  // open.
  SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_max_early_data(context, 0);
  SSL_CTX_set_recv_max_early_data(context, 0);
  SSL_CTX_set_psk_use_session_callback(context, offer_key);
  SSL_CTX_set_psk_find_session_callback(context, choose_key);
  return context;
}

// Never freed: a host may call the plugin while it exits.
SSL_CTX* shared_context() {
  static SSL_CTX* const kContext = make_context();
  return kContext;
}

void be_client(SSL* connection) {
  SSL_set_connect_state(connection);
  // A server that shows a certificate has not used the key.
  SSL_set_verify(connection, SSL_VERIFY_PEER, [](int, X509_STORE_CTX*) { return 0; });
}

void secure(std::unique_ptr<ByteStream>& stream, void (*set_role)(SSL*), void* keys,
            Clock::time_point deadline) {
  auto secured = std::make_unique<TlsStream>(shared_context(), *stream);
  SSL* connection = secured->connection();
  set_role(connection);
  SSL_set_app_data(connection, keys);
  secured->shake_hands(deadline);
  SSL_set_app_data(connection, nullptr);
  if (SSL_session_reused(connection) != 1) throw Unauthorised("the handshake used no token");
  secured->own(std::move(stream));
  stream = std::move(secured);
}

}  // namespace

void connect_tls(std::unique_ptr<ByteStream>& stream, std::string_view secret,
                 Clock::time_point deadline) {
  Offer offer{make_identity(secret), pre_shared_key(secret)};
  try {
    secure(stream, be_client, &offer, deadline);
  } catch (const NotTls&) {
    throw;
  } catch (const Unauthorised& error) {
    log::debug("{}", error.what());
    throw Unauthorised("it does not know this token");
  }
}

Token accept_tls(std::unique_ptr<ByteStream>& stream, std::span<const Token> tokens,
                 Clock::time_point deadline) {
  Choice choice{tokens};
  try {
    secure(stream, SSL_set_accept_state, &choice, deadline);
  } catch (const NotTls&) {
    throw;
  } catch (const Unauthorised& error) {
    log::debug("{}", error.what());
    throw Unauthorised("it has no valid token");
  }
  return *choice.chosen;
}

}  // namespace outboard::wire
