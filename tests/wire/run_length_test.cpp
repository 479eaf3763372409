#include "wire/run_length.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "check/random.h"

namespace outboard::wire {
namespace {

using Bytes = std::vector<std::byte>;

Bytes expand(const std::vector<ByteRun>& runs, size_t size, size_t piece) {
  Bytes bytes(size);
  std::span rest(bytes);
  for (ByteRun run : runs) {
    while (run.bytes > 0 && !rest.empty()) {
      rest = rest.subspan(run.expand_into(rest.first(std::min(piece, rest.size()))));
    }
    EXPECT_EQ(run.bytes, 0U);
  }
  EXPECT_TRUE(rest.empty());
  return bytes;
}

template <typename Cell>
Bytes causal_mask(size_t cells, size_t tokens, Cell hidden) {
  std::vector<Cell> mask(cells * tokens, hidden);
  for (size_t token = 0; token < tokens; ++token) {
    std::fill_n(&mask[token * cells], cells - tokens + token, Cell{0});
  }
  const std::span bytes = std::as_bytes(std::span(mask));
  return {bytes.begin(), bytes.end()};
}

TEST(RunLength, AMaskTakesAFewRunsForEachRow) {
  for (const Bytes& mask :
       {causal_mask<uint32_t>(8192, 32, 0xff800000), causal_mask<uint16_t>(8191, 33, 0xfc00)}) {
    std::vector<ByteRun> runs;
    ASSERT_TRUE(find_runs(mask, runs));
    EXPECT_LE(runs.size(), 4U * 33);
    EXPECT_TRUE(expand(runs, mask.size(), mask.size()) == mask);
  }
}

TEST(RunLength, RunsOfAnyLengthExpandIntoPiecesOfAnySize) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    check::Random random(seed);
    Bytes bytes;
    for (int64_t left = random.between(1, 8); left > 0; --left) {
      const Bytes pattern = random.bytes(4);
      const int64_t length = random.between(100, 2500);
      for (int64_t i = 0; i < length; ++i) bytes.push_back(pattern[i % 4]);
    }
    std::vector<ByteRun> runs;
    ASSERT_TRUE(find_runs(bytes, runs)) << seed;
    EXPECT_TRUE(expand(runs, bytes.size(), random.between(1, 200)) == bytes) << seed;
  }
}

TEST(RunLength, GivesUpEarlyOnNoise) {
  std::vector<ByteRun> runs;
  EXPECT_FALSE(find_runs(check::Random(1).bytes(1 << 20), runs));
  EXPECT_LT(runs.size(), 100U);
}

TEST(RunLength, DeclinesWhatIsTooShortToGain) {
  std::vector<ByteRun> runs;
  for (size_t size = 0; size <= 16; ++size) EXPECT_FALSE(find_runs(Bytes(size), runs)) << size;
}

}  // namespace
}  // namespace outboard::wire
