#include "base/hash.h"

#include <gtest/gtest.h>

#include "base/thread_pool.h"

namespace outboard {
namespace {

std::vector<std::byte> counting(size_t count) {
  std::vector<std::byte> bytes(count);
  for (size_t i = 0; i < count; ++i) bytes[i] = static_cast<std::byte>(i % 251);
  return bytes;
}

// Worked out with Python's hashlib. Users' caches depend on these.
TEST(Hash, NeverChanges) {
  EXPECT_EQ(to_hex(digest_of({})),
            "af5570f5a1810b7af78caf4bc70a660f0df51e42baf91d4de5b2328de0e83dfc");
  EXPECT_EQ(to_hex(digest_of(counting(3))),
            "5cb24dc56be34fc96b3dcfeab8c7a64e34cf85a92532b86e1970ed802567856b");
  EXPECT_EQ(to_hex(digest_of(counting(65536))),
            "5d8550cc8c0a4ec6276e5053d2d0b4251122d2725b1272049fe0e0ecd127a0ae");
  EXPECT_EQ(to_hex(digest_of(counting(200000))),
            "e7abd4114e893563d1d205da92b2b71461f6efc08daf9b0d98ddde3e03f000b9");
}

TEST(Hash, IsTheSameInAnyPiecesAndOnAnyThreads) {
  const std::vector bytes = counting(300001);
  ThreadPool pool(3);
  for (const size_t piece : {1000, 65535, 65536, 65537, 131072, 200000}) {
    Hasher appended;
    Hasher joined;
    for (size_t at = 0; at < bytes.size(); at += piece) {
      const auto part = std::span(bytes).subspan(at, std::min(piece, bytes.size() - at));
      appended.append(part, &pool);
      Hasher sequel = joined.sequel();
      sequel.append(part);
      joined.join(sequel);
    }
    EXPECT_EQ(appended.digest(), digest_of(bytes)) << piece;
    EXPECT_EQ(joined.digest(), digest_of(bytes)) << piece;
  }
}

TEST(Hash, ReadsOnlyWhatItWrites) {
  const Digest digest = digest_of(counting(3));
  EXPECT_EQ(parse_digest(to_hex(digest)), digest);
  EXPECT_FALSE(parse_digest(to_hex(digest) + ".seal"));
  EXPECT_FALSE(parse_digest(std::string(64, 'G')));
}

}  // namespace
}  // namespace outboard
