// What limits a token, from made-up figures.
#include "client/bottleneck.h"

#include <gtest/gtest.h>

#include "client/forecast.h"

namespace outboard {
namespace {

constexpr TokenCost kGigabit{2.2e-3, 0.5e-3, 4.1e-3, 513e3};
constexpr TokenCost kFarAway{2.2e-3, 5e-3, 0.1e-3, 2e3};
constexpr TokenCost kLoopback{0.05e-3, 0.1e-3, 0.15e-3, 513e3};

std::vector<std::string> warnings(const std::vector<TokenCost>& cycle, bool exact = true) {
  LinkWatch watch;
  std::vector<std::string> said;
  for (size_t token = 0; token < 1000; ++token) {
    if (auto warning = watch.observe(cycle[token % cycle.size()], exact)) said.push_back(*warning);
  }
  return said;
}

bool has(const std::string& text, const char* phrase) {
  return text.find(phrase) != std::string::npos;
}

TEST(LinkWatch, NamesLogitsOnceWhenBytesAreTheCause) {
  const std::vector<std::string> said = warnings({kGigabit});
  ASSERT_EQ(said.size(), 1U);
  EXPECT_TRUE(has(said[0], "--logits top:256") && has(said[0], "4.1 ms")) << said[0];
}

TEST(LinkWatch, DoesNotNameLogitsWhenTheyWouldNotHelpOrAreInUse) {
  const std::string far = warnings({kFarAway}).at(0);
  EXPECT_TRUE(has(far, "nearer server") && !has(far, "--logits")) << far;
  const std::string narrow = warnings({kGigabit}, /*exact=*/false).at(0);
  EXPECT_TRUE(has(narrow, "faster link") && !has(narrow, "--logits")) << narrow;
}

TEST(LinkWatch, WaitsForASeriesOfTokens) {
  LinkWatch watch;
  for (size_t token = 1; token < LinkWatch::kTokensPerVerdict; ++token) {
    EXPECT_FALSE(watch.observe(kGigabit, true));
  }
  EXPECT_TRUE(watch.observe(kGigabit, true));
}

TEST(LinkWatch, GoesByTheTypicalToken) {
  constexpr TokenCost kLongOnDevice{20e-3, 0.5e-3, 4.1e-3, 513e3};
  EXPECT_EQ(warnings({kGigabit, kGigabit, kLongOnDevice}).size(), 1U);
  EXPECT_TRUE(warnings({kGigabit, kLongOnDevice, kLongOnDevice}).empty());
}

TEST(LinkWatch, IsSilentOnLoopbackOrBehindASlowDevice) {
  EXPECT_TRUE(warnings({kLoopback}).empty());
  EXPECT_TRUE(warnings({{1e-3, 0.1e-3, 2.4e-3, 8.2e6}}).empty());  // 16 streams of a small model.
  EXPECT_TRUE(warnings({kLoopback, kFarAway, kFarAway, kFarAway}).empty());  // A busy machine.
  EXPECT_TRUE(warnings({{20e-3, 0.5e-3, 4.1e-3, 513e3}}).empty());
}

constexpr ModelSize kModel{4'900'000'000, 125'000};  // 8e9 parameters, and 500 kB of logits.
constexpr DeviceSpeed kCard{2.45e12, 4e14};

TEST(Forecast, OfALocalDevice) {
  const Forecast expected = forecast(kModel, kCard, std::nullopt);
  EXPECT_NEAR(expected.token.seconds(), 2e-3, 1e-9);
  EXPECT_NEAR(expected.prompt_tokens_per_second, 25'000, 1e-3);
  EXPECT_EQ(bottleneck_of(expected.token), Bottleneck::device);
  EXPECT_FALSE(expected.link_limits_prompt);
}

TEST(Forecast, BehindAGigabitLink) {
  const Forecast expected = forecast(kModel, kCard, LinkSpeed{0.5e-3, 125e6, 125e6});
  EXPECT_NEAR(expected.token.seconds(), 2e-3 + 0.5e-3 + 0.131e-3 + 4e-3, 1e-6);
  EXPECT_NEAR(expected.top_logits_token_seconds, 2e-3 + 0.5e-3 + 0.131e-3 + 0.016e-3, 1e-6);
  EXPECT_NEAR(expected.prompt_tokens_per_second, 512 / (20.48e-3 + 4.5e-3 + 67.11e-3), 1);
  EXPECT_NEAR(expected.upload_seconds, 39.2, 1e-6);
  EXPECT_EQ(bottleneck_of(expected.token), Bottleneck::throughput);
  EXPECT_TRUE(expected.link_limits_prompt);
}

}  // namespace
}  // namespace outboard
