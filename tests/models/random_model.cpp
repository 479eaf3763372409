#include "models/random_model.h"

#include <cmath>
#include <cstdlib>
#include <random>

namespace outboard::rwkv {
namespace {

constexpr int64_t kWidth = 128;

class Maker {
 public:
  explicit Maker(uint32_t seed) : random_(seed) {}

  Vector vector(float middle, float spread, int64_t count = kWidth) {
    Vector values(count);
    for (float& value : values)
      value = middle + spread * (static_cast<float>(random_() % 2001) / 1000 - 1);
    return values;
  }
  Matrix matrix(int64_t rows = kWidth, int64_t columns = kWidth) {
    const Vector values = vector(0, std::sqrt(3 / static_cast<float>(columns)), rows * columns);
    const std::span bytes = std::as_bytes(std::span(values));
    return {Type::f32, {rows, columns}, formats::SharedBytes({bytes.begin(), bytes.end()})};
  }
  Norm norm() { return {vector(1, 0.3F), vector(0, 0.2F)}; }
  LowRank low_rank(bool biased = true) {
    return {matrix(8, kWidth), matrix(kWidth, 8), biased ? vector(-1, 1) : Vector()};
  }
  ChannelMix channel_mix() { return {norm(), vector(0.5F, 0.5F), matrix(64), matrix(kWidth, 64)}; }

  Layer layer(bool first) {
    TimeMix mix{norm(), vector(0.5F, 0.5F, 6 * kWidth), matrix(), matrix(), matrix(), matrix()};
    mix.decay = low_rank();
    mix.rate = low_rank();
    mix.gate = low_rank(/*biased=*/false);
    if (!first) mix.value_residual = low_rank();
    mix.removal_scale = vector(1, 0.5F);
    mix.rate_share = vector(1, 0.5F);
    mix.bonus = vector(0, 0.1F);
    mix.head_norm = norm();
    return {mix, channel_mix(),
            AttentionBlock{norm(), matrix(), matrix(), matrix(), matrix(), channel_mix()}};
  }

 private:
  std::minstd_rand random_;
};

}  // namespace

std::string test_device() {
  const char* name = std::getenv("OUTBOARD_TEST_DEVICE");
  return name != nullptr ? name : "cpu";
}

Checkpoint random_checkpoint(uint32_t seed) {
  Maker make(seed);
  return {.sizes = {kTestVocabulary, kWidth, 2, 64},
          .embedding = make.matrix(kTestVocabulary),
          .embedding_norm = make.norm(),
          .layers = {make.layer(/*first=*/true), make.layer(/*first=*/false)},
          .output_norm = make.norm(),
          .head = make.matrix(kTestVocabulary)};
}

Tokens random_tokens(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (int32_t& id : tokens) id = static_cast<int32_t>(random() % kTestVocabulary);
  return tokens;
}

std::vector<float> logits_of(Sequences& sequence, std::span<const int32_t> tokens) {
  std::vector<float> logits;
  sequence.feed(tokens, [&](std::span<const float> rows) {
    logits.insert(logits.end(), rows.begin(), rows.end());
  });
  return logits;
}

float largest_difference(std::span<const float> first, std::span<const float> second) {
  EXPECT_EQ(first.size(), second.size());
  float largest = 0;
  for (size_t i = 0; i < std::min(first.size(), second.size()); ++i) {
    const float difference = std::abs(first[i] - second[i]);
    largest = std::isnan(difference) ? INFINITY : std::max(largest, difference);
  }
  return largest;
}

}  // namespace outboard::rwkv
