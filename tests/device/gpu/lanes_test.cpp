// Runs the kernels' shuffles, reductions and matrix step as one AMD family compiles them.
#include <gtest/gtest.h>

#include <random>
#include <string_view>

#include "device/gpu/kernels/reduce.cuh"
#include "device/gpu/kernels/tensor_core.cuh"

namespace outboard::gpu {
namespace {

using test::run_block;

TEST(OUTBOARD_FAMILY, ShufflesStayWithinATeam) {
  run_block(128, [](int thread) {
    const int first = thread / 32 * 32;
    EXPECT_EQ(from_first_lane(thread), first);
    EXPECT_EQ(from_first_lane(thread == 32), first == 32);
    EXPECT_EQ(from_lane(thread + 0.5F, 31 - team_lane()), first + 31 - thread % 32 + 0.5F);
    for (int lanes = 1; lanes < 32; lanes *= 2)
      EXPECT_EQ(shuffle_xor(thread, lanes), thread ^ lanes);
  });
}

TEST(OUTBOARD_FAMILY, TeamsOfAWaveReduceOnDifferentBranches) {
  run_block(128, [](int thread) {
    const int first = thread / 32 * 32;
    if (team_index() == 2) return;
    if (team_index() == 0) {
      EXPECT_EQ(reduce_lanes<4>(thread, Max{}), thread | 3);
      EXPECT_EQ(reduce_lanes<16>(thread, Max{}), thread | 15);
    } else {
      EXPECT_EQ(reduce_lanes<kTeamWidth>(thread, Sum{}), 32 * first + 31 * 32 / 2);
    }
  });
}

// The host rounds blocks to teams, so the last wave may be half empty.
TEST(OUTBOARD_FAMILY, BlocksOfAnyNumberOfTeamsReduce) {
  for (const int threads : {32, 64, 96, 224}) {
    run_block(threads, [&](int thread) {
      EXPECT_EQ(reduce_block(thread, Sum{}, 0), threads * (threads - 1) / 2);
      EXPECT_EQ(reduce_block(thread - 1000, Max{}, INT32_MIN), threads - 1001);
    });
  }
}

TEST(OUTBOARD_FAMILY, Dot4IsSignedOnBothSides) {
  EXPECT_EQ(dot4(0x01020304U, 0x05060708U, 1000), 1000 + 5 + 12 + 21 + 32);
  EXPECT_EQ(dot4(0x807fff02U, 0x8080037fU, -1), -1 + 128 * 128 - 127 * 128 - 3 + 254);
}

constexpr int kTeams = 2;
constexpr int kSteps = 8;
constexpr int kParts = 4;

// One team's sums + a * b. Small integers keep it exact.
struct Product {
  static constexpr int kDepth = 16 * kSteps;
  static constexpr int kColumns = 8 * kParts;

  float a[16][kDepth];
  float b[kDepth][kColumns];
  float sums[16][kColumns];

  void fill(std::mt19937& random) {
    const auto draw = [&](auto& matrix) {
      for (auto& row : matrix) {
        for (float& value : row) value = static_cast<float>(random() % 61) - 30;
      }
    };
    draw(a);
    draw(b);
    draw(sums);
  }

  void expect(float result, int i, int j) const {
    float plain = sums[i][j];
    for (int k = 0; k < kDepth; ++k) plain += a[i][k] * b[k][j];
    EXPECT_TRUE(std::isnan(plain) ? std::isnan(result) : result == plain)
        << "row " << i << ", column " << j << " is " << result << ", not " << plain;
  }

  void check(bool transposed = false) const {
    alignas(16) uint16_t shared[kParts][2 * kSteps][8][8];
    for (int k = 0; k < kDepth; ++k) {
      for (int j = 0; j < kColumns; ++j) {
        auto& matrix = shared[j / 8][k / 8];
        (transposed ? matrix[k % 8][j % 8] : matrix[j % 8][k % 8]) = float_to_f16(b[k][j]);
      }
    }
    const auto second = [&](int part, int octet, int row) {
      return reinterpret_cast<const std::byte*>(shared[part][octet][row]);
    };
    const int g = team_lane() / 4;
    const int t = team_lane() % 4;
    uint32_t first[kSteps][4];
    for (int i = 0; i < kSteps * 4; ++i) {
      const float* pair = &a[g + i % 2 * 8][2 * t + i / 2 * 8];
      first[i / 4][i % 4] = f16_pair(pair[0], pair[1]);
    }
    const auto row = [&](int i) { return g + i % 4 / 2 * 8; };
    const auto column = [&](int i) { return i / 4 * 8 + 2 * t + i % 2; };
    float results[kParts][4];
    for (int i = 0; i < kParts * 4; ++i) results[i / 4][i % 4] = sums[row(i)][column(i)];
    if (transposed) {
      mma_transposed(results, first, second);
    } else {
      mma(results, first, second);
    }
    for (int i = 0; i < kParts * 4; ++i) expect(results[i / 4][i % 4], row(i), column(i));
  }
};

std::array<Product, kTeams> random_products() {
  std::mt19937 random(1);
  std::array<Product, kTeams> products{};
  for (Product& product : products) product.fill(random);
  return products;
}

TEST(OUTBOARD_FAMILY, MatrixStepMatchesAPlainProduct) {
  const auto products = random_products();
  const std::string_view family = testing::UnitTest::GetInstance()->current_test_suite()->name();
  const bool has_matrix_unit = family != "gfx900" && family != "gfx1030";
  run_block(kTeams * kTeamWidth, [&](int) {
    products.at(team_index()).check();
    EXPECT_EQ(test::matrix_instructions > 0, has_matrix_unit);
  });
}

TEST(OUTBOARD_FAMILY, TransposedMatrixStepMatchesAPlainProduct) {
  const auto products = random_products();
  run_block(kTeams * kTeamWidth, [&](int) { products.at(team_index()).check(true); });
}

// Columns past the last token hold whatever was in memory.
TEST(OUTBOARD_FAMILY, NanAndInfinityReachNoOtherRowColumnOrTeam) {
  auto products = random_products();
  products[0].a[3][5] = NAN;
  products[1].a[12][9] = INFINITY;
  products[1].b[14][6] = NAN;
  run_block(kTeams * kTeamWidth, [&](int) { products.at(team_index()).check(); });
}

}  // namespace
}  // namespace outboard::gpu
