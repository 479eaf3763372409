#include "wire/token_keys.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <algorithm>

#include "base/error.h"

namespace outboard::wire {
namespace {

// An identity is a random half, and then a half that only the token's holders can compute from it.
constexpr size_t kHalfIdentity = sizeof(Key) / 2;
constexpr size_t kViewingKeyBytes = 16;

// Paired machines depend on the purposes' names, so those never change.
Key derive_key(std::string_view secret, std::string_view purpose,
               std::span<const uint8_t> salt = {}) {
  std::string message = fmt::format("outboard 1 {}:", purpose);
  message.append(salt.begin(), salt.end());
  Key key{};
  if (HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
           reinterpret_cast<const uint8_t*>(message.data()), message.size(), key.data(),
           nullptr) == nullptr) {
    fail(ErrorCode::unsupported, "OpenSSL has no HMAC-SHA256");
  }
  return key;
}

}  // namespace

Key pre_shared_key(std::string_view secret) { return derive_key(secret, "tls"); }

Key make_identity(std::string_view secret) {
  Key identity{};
  if (RAND_bytes(identity.data(), kHalfIdentity) != 1) {
    fail(ErrorCode::unsupported, "the system gives no random numbers");
  }
  const Key proof = derive_key(secret, "identity", std::span(identity).first(kHalfIdentity));
  std::copy_n(proof.begin(), kHalfIdentity, identity.begin() + kHalfIdentity);
  return identity;
}

bool is_identity_of(std::span<const uint8_t> identity, std::string_view secret) {
  if (identity.size() != sizeof(Key)) return false;
  const Key proof = derive_key(secret, "identity", identity.first(kHalfIdentity));
  return CRYPTO_memcmp(proof.data(), &identity[kHalfIdentity], kHalfIdentity) == 0;
}

std::string viewing_key(std::string_view secret) {
  const Key key = derive_key(secret, "view");
  std::string text = "view-";
  for (size_t index = 0; index < kViewingKeyBytes; ++index)
    text += fmt::format("{:02x}", key[index]);
  return text;
}

bool same_secret(std::string_view first, std::string_view second) {
  return first.size() == second.size() &&
         CRYPTO_memcmp(first.data(), second.data(), first.size()) == 0;
}

}  // namespace outboard::wire
