// A small RWKV-X with random weights.
#pragma once

#include <gtest/gtest.h>

#include "client/open_workspace.h"
#include "models/rwkv/generate.h"

namespace outboard::rwkv {

using Tokens = std::vector<int32_t>;

inline constexpr int64_t kTestVocabulary = 48;
/// Chunks are chosen from the 13th token on, and the cache shrinks at the 32nd and every 11th
/// after.
inline constexpr AttentionSettings kTightSettings{4, 2, 30, 20, 5};

/// OUTBOARD_TEST_DEVICE, or else the CPU.
std::string test_device();

Checkpoint random_checkpoint(uint32_t seed = 1);
Tokens random_tokens(size_t count, uint32_t seed = 1);

/// The logits after each token.
std::vector<float> logits_of(Sequences& sequence, std::span<const int32_t> tokens);
float largest_difference(std::span<const float> first, std::span<const float> second);

class RandomModel : public testing::Test {
 protected:
  std::unique_ptr<Workspace> workspace = open_workspace(test_device());
  Model model{*workspace, random_checkpoint(), Type::f32};
};

}  // namespace outboard::rwkv
