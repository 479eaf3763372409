#include <algorithm>
#include <cmath>
#include <numeric>

#include "models/random_model.h"
#include "models/rwkv/reply_text.h"
#include "server/loopback.h"

namespace outboard::rwkv {
namespace {

constexpr Sampling kEverything{0.9F, 20, 0.95F, 0.3F, 0.2F, 0.9F};
constexpr Pace kStepByStep{1, 1};
constexpr Pace kFarAhead{8, 8};

// Stops the reply itself, once `reply` has `length` tokens.
Request request_for(Tokens prompt, size_t length, uint64_t seed, Tokens& reply) {
  return {std::move(prompt), 1000, seed, [&reply, length](int32_t id) {
            reply.push_back(id);
            return reply.size() < length;
          }};
}

Tokens reply_of(Sequences& sequence, const Sampling& sampling, Tokens prompt, size_t length,
                uint64_t seed = 7, Pace pace = {}) {
  Tokens reply;
  generate(sequence, sampling, request_for(std::move(prompt), length, seed, reply), {}, pace);
  return reply;
}

// Locally and through a server, where several bursts are in flight.
class Generation : public Loopback, public testing::WithParamInterface<bool> {
 protected:
  std::unique_ptr<Workspace> workspace =
      open_workspace(GetParam() ? address().text() : test_device());
  Model model{*workspace, random_checkpoint(), Type::f32};
};

INSTANTIATE_TEST_SUITE_P(Rwkv, Generation, testing::Bool(),
                         [](const auto& run) { return run.param ? "remote" : "local"; });

TEST_P(Generation, StopsWithTheStateOfItsLastToken) {
  Sequences careful(model, kTightSettings);
  Sequences eager(model, kTightSettings);
  // The cache shrinks at the reply's 10th token.
  for (const size_t length : {1, 4, 8, 9, 10, 11, 18, 21}) {
    careful.reset();
    eager.reset();
    Tokens expected;
    Request counted = request_for(random_tokens(22), SIZE_MAX, 7, expected);
    counted.tokens = static_cast<int64_t>(length);
    generate(careful, kEverything, counted, {}, kStepByStep);
    EXPECT_EQ(reply_of(eager, kEverything, random_tokens(22), length, 7, kFarAhead), expected);
    const State state = eager.save();
    const State wanted = careful.save();
    EXPECT_EQ(state.position, 22 + length);
    EXPECT_TRUE(state.record == wanted.record && state.cache == wanted.cache) << length;
    EXPECT_EQ(reply_of(eager, kEverything, {}, 6), reply_of(careful, kEverything, {}, 6));
  }
}

TEST_P(Generation, InABatchMatchesEachAlone) {
  constexpr size_t kPrompts = 8;
  Sequences start(model, kTightSettings);
  start.feed(random_tokens(3));
  Sequences alone(model, kTightSettings);
  const auto length = [](size_t index) { return 20 - 2 * index; };
  std::vector<Tokens> expected;
  for (size_t i = 0; i < kPrompts; ++i) {
    alone.assign(0, start);
    expected.push_back(reply_of(alone, kEverything, random_tokens(5 * i, i), length(i), i));
  }
  for (const int64_t width : {8, 3}) {
    std::vector<Tokens> replies(kPrompts);
    std::vector<Request> requests;
    size_t ended = 0;
    for (size_t i = 0; i < kPrompts; ++i) {
      requests.push_back(request_for(random_tokens(5 * i, i), length(i), i, replies[i]));
      requests.back().end = [&] { ++ended; };
    }
    EXPECT_EQ(generate_batch(start, kEverything, requests, width, {4, 4}).generated_tokens, 104);
    EXPECT_EQ(replies, expected) << width;
    EXPECT_EQ(ended, kPrompts);
  }
}

using Slots = RandomModel;

TEST_F(Slots, HoldTheStatesOfLoneSequences) {
  Sequences batch(model, kTightSettings, 8);
  std::vector<State> expected;
  const std::vector<uint64_t> seeds(8);
  Sequences alone(model, kTightSettings);
  for (int64_t slot = 0; slot < 8; ++slot) {
    alone.reset();
    alone.feed(random_tokens(1 + 5 * slot, slot));
    batch.assign(slot, alone);
    for (int step = 0; step < 16; ++step) alone.step({}, seeds, 0);
    expected.push_back(alone.save());
  }
  for (int step = 0; step < 16; ++step) batch.step({}, seeds, 0);
  for (int64_t slot = 0; slot < 8; ++slot)
    EXPECT_LT(largest_difference(batch.save(slot).record, expected[slot].record), 1e-4) << slot;
}

// The token that the rules pick, in double and on the host.
int32_t picked(std::vector<double> scores, const Sampling& sampling, double draw) {
  if (sampling.vocabulary > 0) scores.resize(sampling.vocabulary);
  Tokens order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  const bool cuts = sampling.top_k > 0 && sampling.top_k < std::ssize(scores);
  if (cuts || sampling.top_p < 1 || sampling.temperature == 0)
    std::ranges::stable_sort(order, std::greater(), [&](int32_t id) { return scores[id]; });
  if (sampling.temperature == 0) return order[0];
  if (cuts) order.resize(sampling.top_k);
  std::vector<double> sums;
  for (const int32_t id : order)
    sums.push_back((sums.empty() ? 0 : sums.back()) + std::exp(scores[id] / sampling.temperature));
  const double kept = *std::ranges::lower_bound(sums, sampling.top_p * sums.back());
  return order[std::ranges::lower_bound(sums, draw * kept) - sums.begin()];
}

using Sampler = RandomModel;

TEST_F(Sampler, PicksAsItsRulesSay) {
  Sequences sequence(model, {});
  for (const Sampling& sampling : std::initializer_list<Sampling>{{},
                                                                  {.presence_penalty = 2},
                                                                  {.vocabulary = 5},
                                                                  {.temperature = 1.5F},
                                                                  {.temperature = 1, .top_k = 3},
                                                                  {.temperature = 1, .top_k = 99},
                                                                  {.temperature = 1, .top_p = 0.4F},
                                                                  {1, 0, 1, 0, 1, 0.5F, 9},
                                                                  kEverything}) {
    sequence.reset();
    Tokens text = reply_of(sequence, sampling, {3}, 40);
    text.insert(text.begin(), 3);
    sequence.reset();
    const std::vector<float> logits = logits_of(sequence, text);
    std::vector<double> counts(kTestVocabulary);
    for (size_t at = 1; at < text.size(); ++at) {
      std::vector<double> scores;
      for (int64_t id = 0; id < kTestVocabulary; ++id) {
        scores.push_back(logits[(at - 1) * kTestVocabulary + id] -
                         (counts[id] > 0 ? sampling.presence_penalty : 0) -
                         counts[id] * sampling.frequency_penalty);
        counts[id] *= sampling.penalty_decay;
      }
      ASSERT_EQ(text[at], picked(scores, sampling, draw_for(7, at))) << at;
      ++counts[text[at]];
    }
  }
}

TEST(Draws, AreEvenAndDependOnSeedAndPosition) {
  std::array<int, 10> tenths{};
  for (uint64_t seed = 0; seed < 100; ++seed) {
    for (uint64_t position = 0; position < 100; ++position)
      ++tenths.at(static_cast<size_t>(10.0 * draw_for(seed, position)));
  }
  for (const int count : tenths) EXPECT_NEAR(count, 1000, 120);
  EXPECT_NE(draw_for(1, 2), draw_for(2, 1));
}

TEST(ReplyText, EndsBeforeAStopHoweverItIsCut) {
  const std::string bytes = "a\nb café EN\n\nmore END";
  for (size_t piece = 1; piece <= bytes.size(); ++piece) {
    ReplyText reply({"END", "\n\n"});
    std::string text;
    for (size_t at = 0; at < bytes.size(); at += piece)
      text += reply.append(bytes.substr(at, piece));
    EXPECT_TRUE(reply.stopped());
    EXPECT_EQ(text + reply.finish(), "a\nb café EN");
  }
}

TEST(ReplyText, HoldsBackOnlyWhatIsUncertain) {
  ReplyText reply({"END"});
  EXPECT_EQ(reply.append("caf\xC3"), "caf");
  EXPECT_EQ(reply.append("\xA9 EN"), "é ");
  EXPECT_EQ(reply.append("E"), "EN");
  EXPECT_FALSE(reply.stopped());
  EXPECT_EQ(reply.finish(), "E");
}

}  // namespace
}  // namespace outboard::rwkv
