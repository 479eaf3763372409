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

// One team's sums + a * b, with 16 columns of b for two steps. Small integers keep it exact.
struct Product {
  float a[16][16];
  float b[16][16];
  float sums[16][16];
  alignas(16) uint16_t shared[16][24];  // Padded, as in the kernels.

  void fill(std::mt19937& random, bool transposed) {
    const auto draw = [&] { return static_cast<float>(random() % 61) - 30; };
    for (int i = 0; i < 16; ++i) {
      for (int j = 0; j < 16; ++j) {
        a[i][j] = draw();
        b[i][j] = draw();
        sums[i][j] = draw();
        (transposed ? shared[i][j] : shared[j][i]) = float_to_f16(b[i][j]);
      }
    }
  }

  void expect(float result, int i, int j) const {
    float plain = sums[i][j];
    for (int k = 0; k < 16; ++k) plain += a[i][k] * b[k][j];
    EXPECT_TRUE(std::isnan(plain) ? std::isnan(result) : result == plain)
        << "row " << i << ", column " << j << " is " << result << ", not " << plain;
  }

  template <typename Second>
  void check_step(const Second& second, int first_column) const {
    const int g = team_lane() / 4;
    const int t = team_lane() % 4;
    uint32_t first[4];
    float results[4];
    for (int i = 0; i < 4; ++i) {
      const float* pair = &a[g + i % 2 * 8][2 * t + i / 2 * 8];
      first[i] = f16_pair(pair[0], pair[1]);
      results[i] = sums[g + i / 2 * 8][first_column + 2 * t + i % 2];
    }
    mma(results, first, second);
    for (int i = 0; i < 4; ++i) expect(results[i], g + i / 2 * 8, first_column + 2 * t + i % 2);
  }

  const std::byte* at(int row, int column) const {
    return reinterpret_cast<const std::byte*>(&shared[row][column]);
  }

  void check() const {
    const auto both = load_matrices([&](int i) { return at(i / 16 * 8 + i % 8, i / 8 % 2 * 8); });
    check_step(both.front, 0);
    check_step(both.back, 8);
  }

  void check_transposed() const {
    const auto both = load_transposed_matrices([&](int i) { return at(i % 16, i / 16 * 8); });
    check_step(both.front, 0);
    check_step(both.back, 8);
  }
};

std::array<Product, kTeams> random_products(bool transposed) {
  std::mt19937 random(1);
  std::array<Product, kTeams> products{};
  for (Product& product : products) product.fill(random, transposed);
  return products;
}

TEST(OUTBOARD_FAMILY, MatrixStepMatchesAPlainProduct) {
  const auto products = random_products(false);
  const std::string_view family = testing::UnitTest::GetInstance()->current_test_suite()->name();
  const bool has_matrix_unit = family != "gfx900" && family != "gfx1030";
  run_block(kTeams * kTeamWidth, [&](int) {
    products.at(team_index()).check();
    EXPECT_EQ(test::matrix_instructions > 0, has_matrix_unit);
  });
}

TEST(OUTBOARD_FAMILY, TransposedMatrixStepMatchesAPlainProduct) {
  const auto products = random_products(true);
  run_block(kTeams * kTeamWidth, [&](int) { products.at(team_index()).check_transposed(); });
}

// Columns past the last token hold whatever was in memory.
TEST(OUTBOARD_FAMILY, NanAndInfinityReachNoOtherRowColumnOrTeam) {
  auto products = random_products(false);
  products[0].a[3][5] = NAN;
  products[1].a[12][9] = INFINITY;
  products[1].b[14][6] = NAN;
  products[1].shared[6][14] = float_to_f16(NAN);
  run_block(kTeams * kTeamWidth, [&](int) { products.at(team_index()).check(); });
}

}  // namespace
}  // namespace outboard::gpu
