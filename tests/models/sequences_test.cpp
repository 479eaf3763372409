#include <unistd.h>

#include <cmath>
#include <fstream>

#include "base/hash.h"
#include "device/gpu_module.h"
#include "models/random_model.h"
#include "models/rwkv/state_file.h"
#include "runtime/local_workspace.h"
#include "support/expect.h"

namespace outboard::rwkv {
namespace {

using check::refuses;

constexpr float kRounding = 1e-4F;

using Prompts = RandomModel;

TEST_F(Prompts, SplitAnywhereGiveTheSameLogits) {
  const Tokens tokens = random_tokens(48);
  for (const AttentionSettings& settings : {AttentionSettings{}, kTightSettings}) {
    Sequences sequence(model, settings);
    std::vector<float> expected;
    for (const int32_t& id : tokens) {
      for (const float logit : logits_of(sequence, {&id, 1})) expected.push_back(logit);
    }
    for (size_t cut = 0; cut < tokens.size(); ++cut) {
      sequence.reset();
      sequence.feed(std::span(tokens).first(cut));
      EXPECT_LT(largest_difference(logits_of(sequence, std::span(tokens).subspan(cut)),
                                   std::span(expected).subspan(cut * kTestVocabulary)),
                kRounding)
          << "cut at " << cut;
    }
  }
}

TEST_F(Prompts, LongerThanAPassGiveTheLogitsOfShortPasses) {
  const Tokens tokens = random_tokens(700);
  Sequences sequence(model, {128, 1, 600, 400, 50});
  const std::vector<float> expected = logits_of(sequence, tokens);
  sequence.reset();
  sequence.feed(std::span(tokens).first(699));
  EXPECT_LT(largest_difference(logits_of(sequence, std::span(tokens).last(1)),
                               std::span(expected).last(kTestVocabulary)),
            kRounding);
}

TEST_F(Prompts, RefuseATokenThatTheModelLacks) {
  Sequences sequence(model, {});
  EXPECT_TRUE(refuses([&] { sequence.feed(Tokens{1, kTestVocabulary}); }, "token 48"));
  EXPECT_EQ(sequence.position(), 0);
}

// A change to the graph that a pattern no longer matches would cost nothing but speed.
TEST(OnAGpu, ALayerIsAtMostNineSteps) {
  try {
    list_gpus();
  } catch (const Error& error) {
    ASSERT_NE(test_device(), "gpu") << error.what();
    GTEST_SKIP() << error.what();
  }
  LocalWorkspace workspace(std::make_shared<Engine>(EngineOptions{.device = "gpu"}));
  Checkpoint checkpoint = random_checkpoint();
  for (Layer& layer : checkpoint.layers) layer.attention.reset();
  const Model model(workspace, std::move(checkpoint), Type::f16);
  const OwnedBuffer ids(workspace, 64);
  for (const auto& [tokens, slots] : {std::pair{1, 1}, {1, 3}, {9, 1}}) {
    const Records records(model, slots);
    const AttentionCache cache(model, {}, slots, 16);
    const PlanId plan =
        workspace.prepare(forward_graph(model, records, cache, {tokens, ids.whole()}));
    // The embedding and the head take four more.
    EXPECT_LE(workspace.step_count(plan), 2 * 9 + 4) << tokens << " tokens in " << slots;
  }
}

using Attention = RandomModel;

TEST_F(Attention, LeavesNothingOutUntilItsSettingsSay) {
  const Tokens tokens = random_tokens(40);
  const auto first_to_differ = [&](const AttentionSettings& one, const AttentionSettings& other) {
    Sequences first(model, one);
    Sequences second(model, other);
    for (const int32_t& id : tokens) {
      if (largest_difference(logits_of(first, {&id, 1}), logits_of(second, {&id, 1})) > kRounding)
        return &id - tokens.data();
    }
    return std::ssize(tokens);
  };
  EXPECT_EQ(first_to_differ({}, {4, 2, 0}), 12);
  EXPECT_EQ(first_to_differ({}, {5, 0, 0}), 5);
  EXPECT_EQ(first_to_differ({}, {3, 13, 0}), 40);
  EXPECT_EQ(first_to_differ({4, 2, 0}, kTightSettings), 31);
  EXPECT_EQ(first_to_differ({}, {64, 3, 20, 8, 8}), 21);
  EXPECT_EQ(first_to_differ({}, {64, 3, 20, 8, 0}), 21);
  EXPECT_EQ(first_to_differ({}, {64, 3, 20, 0, 0}), 21);
}

TEST_F(Attention, NeedsNoMoreMemoryForALongerText) {
  // With a limit of its own, free memory does not follow the machine's.
  LocalWorkspace limited(
      std::make_shared<Engine>(EngineOptions{.device = "cpu", .memory_limit = 64 << 20}));
  const Model own(limited, random_checkpoint(), Type::f32);
  Sequences sequence(own, kTightSettings);
  sequence.feed(random_tokens(100));
  const uint64_t free_bytes = limited.memory().free_bytes;
  sequence.feed(random_tokens(400));
  EXPECT_EQ(limited.memory().free_bytes, free_bytes);
  EXPECT_LE(sequence.cache().entries(0), kTightSettings.limit + 1);
}

using Weights = RandomModel;

TEST_F(Weights, InFewerBitsStayClose) {
  const Tokens tokens = random_tokens(24);
  Sequences exact(model, {});
  const std::vector<float> expected = logits_of(exact, tokens);
  for (const auto& [type, bound] : {std::pair{Type::f16, 0.02F}, {Type::q8_0, 0.3F}}) {
    const Model narrow(*workspace, random_checkpoint(), type);
    Sequences sequence(narrow, {});
    const float error = largest_difference(logits_of(sequence, tokens), expected);
    EXPECT_GT(error, 0);
    EXPECT_LT(error, bound);
  }
}

TEST_F(Weights, ThatCannotBeUsedAreNamed) {
  Checkpoint checkpoint = random_checkpoint();
  checkpoint.layers[1].time_mix.bonus[7] = NAN;
  EXPECT_TRUE(refuses([&] { Model(*workspace, checkpoint, Type::f32); },
                      "layer 1's time mix r_k holds NaN"));

  checkpoint = random_checkpoint();
  std::vector<std::byte> bytes(checkpoint.head.bytes.begin(), checkpoint.head.bytes.end());
  store(&bytes[400], 1e5F);
  checkpoint.head.bytes = formats::SharedBytes(bytes);
  EXPECT_TRUE(refuses([&] { Model(*workspace, checkpoint, Type::f16); },
                      "the head holds 100000, which is too large for f16"));
}

TEST_F(Weights, ThatOverflowGiveTheLayer) {
  Checkpoint checkpoint = random_checkpoint();
  for (float& gain : checkpoint.layers[1].time_mix.norm.weight) gain = 1e30F;
  const Model broken(*workspace, checkpoint, Type::f32);
  Sequences sequence(broken, {});
  const auto fails = [&](const std::function<void()>& call, const char* token) {
    sequence.reset();
    return refuses(call,
                   fmt::format("after {} are NaN or infinite, and it starts in layer 1", token),
                   ErrorCode::unsupported);
  };
  const Request request{{1, 2, 3}, 4, 0, [](int32_t) { return true; }};
  EXPECT_TRUE(fails([&] { generate(sequence, {}, request); }, "token 3"));
  EXPECT_TRUE(fails([&] { generate(sequence, {1, 5, 0.9F, 1}, request); }, "token 3"));
  EXPECT_TRUE(fails([&] { generate_batch(sequence, {1}, {&request, 1}, 1); }, "token 3"));
  EXPECT_TRUE(fails([&] { generate(sequence, {}, {request.prompt}); }, "token 3"));
  EXPECT_TRUE(fails([&] { logits_of(sequence, request.prompt); }, "token 1"));
  EXPECT_TRUE(refuses([&] { sequence.save(); }, "NaN", ErrorCode::unsupported));
}

class StateFile : public RandomModel {
 public:
  ~StateFile() override { std::filesystem::remove_all(folder); }

 protected:
  StateFile() {
    std::filesystem::create_directories(folder);
    sequence.feed(random_tokens(37));
    save_state(sequence, path);
  }

  std::string contents() const {
    std::string bytes(std::filesystem::file_size(path), '\0');
    std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
    return bytes;
  }
  testing::AssertionResult is_refused(const std::string& bytes, std::string_view words) {
    std::ofstream(path, std::ios::binary) << bytes;
    return refuses([&] { load_state(sequence, path); }, words);
  }

  std::filesystem::path folder = fmt::format("{}rwkv-{}", testing::TempDir(), getpid());
  std::filesystem::path path = folder / "state";
  Sequences sequence{model, kTightSettings};
};

TEST_F(StateFile, ContinuesBitForBit) {
  Sequences loaded(model, kTightSettings);
  load_state(loaded, path);
  EXPECT_EQ(loaded.position(), 37);
  EXPECT_EQ(logits_of(loaded, random_tokens(20)), logits_of(sequence, random_tokens(20)));
}

// If this fails, files that people have saved would be refused or misread: write version 2.
TEST_F(StateFile, IsStillVersion1) {
  const std::string bytes = contents();
  size_t at = 0;
  const auto next = [&]<typename T>(T /*type*/) {
    return load<T>(bytes.substr(std::exchange(at, at + sizeof(T)), sizeof(T)).data());
  };
  // Moving a value changes this, and rounding does not.
  const auto weighted_sum = [&](size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; ++i) sum += next(float{}) * std::sin(static_cast<double>(i * i));
    return sum;
  };
  constexpr size_t kRecordFloats = size_t{2} * 67 * 128 + 2 * kTestVocabulary;
  constexpr size_t kCacheFloats = size_t{2} * 2 * 26 * 128;
  using Counts = std::array<uint64_t, 9>;
  ASSERT_EQ(bytes.size(), 120 + 4 * (kRecordFloats + kCacheFloats) + sizeof(Digest));
  at = 16;
  EXPECT_EQ(bytes.substr(0, at), std::string("OBRWKVST\1\0\0\0\0\0\0\0", 16));
  EXPECT_EQ(to_hex(next(Digest{})),
            "bba63d23a1f96fe78dd427a49fe686c4c9241b2171ead1322c60f9c007d33556");
  EXPECT_EQ(next(Counts{}), (Counts{37, 26, 4 * kRecordFloats, 4 * kCacheFloats, 4, 2, 30, 20, 5}));
  EXPECT_NEAR(weighted_sum(kRecordFloats), 26.551, 0.01);
  EXPECT_NEAR(weighted_sum(kCacheFloats), 112.959, 0.01);
}

TEST_F(StateFile, IsPrivate) {
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(path).permissions(), perms::owner_read | perms::owner_write);
}

TEST_F(StateFile, ServesTheSameModelInAnotherType) {
  const Model half(*workspace, random_checkpoint(), Type::f16);
  Sequences loaded(half, kTightSettings);
  load_state(loaded, path);
  EXPECT_LT(largest_difference(logits_of(loaded, Tokens{5}), logits_of(sequence, Tokens{5})), 0.02);
}

TEST_F(StateFile, IsRefusedByAnotherModelOrASmallerCache) {
  const Model other(*workspace, random_checkpoint(2), Type::f32);
  Sequences foreign(other, kTightSettings);
  EXPECT_TRUE(refuses([&] { load_state(foreign, path); }, "another model"));
  Sequences small(model, {4, 2, 10, 8, 2});
  EXPECT_TRUE(refuses([&] { load_state(small, path); }, "more than the limit of 10"));
}

TEST_F(StateFile, IsRefusedWhenDamaged) {
  const std::string whole = contents();
  EXPECT_TRUE(is_refused("", "not a file that --save-state wrote"));
  for (const size_t length : {size_t{10}, size_t{60}, whole.size() / 2, whole.size() - 1})
    EXPECT_TRUE(is_refused(whole.substr(0, length), "cut off"));
  EXPECT_TRUE(is_refused(whole + "x", "damaged"));
  const auto flipped = [&](size_t at) {
    std::string bytes = whole;
    bytes[at] ^= 2;
    return bytes;
  };
  EXPECT_TRUE(is_refused(flipped(8), "version 3"));
  EXPECT_TRUE(is_refused(flipped(whole.size() / 2), "damaged"));
  for (size_t at = 0; at < 120; ++at) EXPECT_TRUE(is_refused(flipped(at), path.string()));
  EXPECT_EQ(sequence.position(), 37);
}

TEST_F(StateFile, ReplacesOnlyAStateAndLeavesNoDraft) {
  const std::string before = contents();
  sequence.feed(Tokens{1});
  save_state(sequence, path);
  EXPECT_NE(contents(), before);
  std::ofstream(path) << "a letter";
  EXPECT_TRUE(refuses([&] { save_state(sequence, path); }, "not a saved state"));
  EXPECT_EQ(contents(), "a letter");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

}  // namespace
}  // namespace outboard::rwkv
