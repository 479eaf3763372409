#include "wire/logit_codec.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "tensor/float16.h"
#include "wire/expect_error.h"

namespace outboard::wire {
namespace {

using Floats = std::vector<float>;
using Kind = LogitPrecision::Kind;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLargest = std::numeric_limits<float>::max();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr LogitPrecision kHalves{Kind::f16};

LogitPrecision top(uint32_t keep) { return {Kind::top, keep}; }

Floats normal(size_t count, float deviation = 3) {
  std::mt19937 random(count);
  std::normal_distribution<float> distribution(0, deviation);
  Floats values(count);
  for (float& value : values) value = distribution(random);
  return values;
}

bool same_bits(const Floats& first, const Floats& second) {
  return std::ranges::equal(std::as_bytes(std::span(first)), std::as_bytes(std::span(second)));
}

struct Received {
  Floats values;
  size_t bytes = 0;
};

Received send_rows(const Floats& values, LogitRows rows, size_t piece_bytes = SIZE_MAX) {
  Received received{Floats(values.size())};
  std::span<std::byte> rest = std::as_writable_bytes(std::span(received.values));
  LogitEncoder encoder;
  encoder.start(rows);
  for (std::span bytes = std::as_bytes(std::span(values)); !bytes.empty();) {
    const std::span piece = bytes.first(std::min(piece_bytes, bytes.size()));
    bytes = bytes.subspan(piece.size());
    encoder.encode(piece, [&](Coding coding, std::span<const std::byte> payload) {
      received.bytes += payload.size();
      if (coding == Coding::plain) {
        std::ranges::copy(payload, rest.begin());
      } else {
        decode_logit_row(rows.precision, coding, payload, rest.first(rows.bytes()));
      }
      rest = rest.subspan(coding == Coding::plain ? payload.size() : rows.bytes());
    });
  }
  EXPECT_TRUE(rest.empty());
  return received;
}

Received send_row(const Floats& row, LogitPrecision precision) {
  return send_rows(row, {static_cast<uint32_t>(row.size()), precision});
}

double log_sum_exp(const Floats& values) {
  const double largest = std::ranges::max(values);
  double sum = 0;
  for (const float value : values) sum += std::exp(value - largest);
  return largest + std::log(sum);
}

void expect_top_is_kept(const Floats& row, uint32_t keep) {
  const Received received = send_row(row, top(keep));
  ASSERT_EQ(received.bytes, 4 + 8 * keep);
  std::vector<size_t> order(row.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return row[index]; });
  const float floor = received.values[order.back()];
  EXPECT_TRUE(std::isfinite(floor));
  EXPECT_LT(floor, row[order[keep - 1]]);
  for (size_t rank = 0; rank < row.size(); ++rank) {
    ASSERT_EQ(received.values[order[rank]], rank < keep ? row[order[rank]] : floor) << rank;
  }
  const double total = log_sum_exp(row);
  EXPECT_NEAR(log_sum_exp(received.values), total, 1e-5 + 2e-7 * std::abs(total));
}

TEST(TopLogits, KeepTheLargestAndTheTotalProbability) {
  for (const size_t length : {4, 31, 32, 33, 1000, 128256}) {
    for (const uint32_t keep : {1, 7, 256, 60000}) {
      if (2 * keep + 1 >= length) continue;
      for (const float deviation : {0.01F, 3.F, 1e4F}) {
        SCOPED_TRACE(fmt::format("{} of {}, deviation {}", keep, length, deviation));
        expect_top_is_kept(normal(length, deviation), keep);
      }
    }
  }
}

TEST(TopLogits, InAnyOrder) {
  Floats row = normal(5000);
  std::ranges::sort(row);
  expect_top_is_kept(row, 40);
  std::ranges::reverse(row);
  expect_top_is_kept(row, 40);
  for (size_t index = 0; index < row.size(); index += 256) row[index] += 100;  // All in one group.
  expect_top_is_kept(row, 10);
}

TEST(TopLogits, TiesGoToTheFirst) {
  expect_top_is_kept(Floats(1000, 0), 10);
  expect_top_is_kept(Floats(1000, -7.5), 1);
  Floats row = normal(1000);
  for (float& value : row) value = std::round(value);
  expect_top_is_kept(row, 50);
}

TEST(TopLogits, ExtremesDoNotOverflow) {
  Floats row = normal(1000);
  row[3] = kLargest;
  row[4] = -kLargest;
  row[5] = -kInfinity;
  expect_top_is_kept(row, 1);
  expect_top_is_kept(row, 8);
}

TEST(TopLogits, ARowThatNoFloorFitsIsExact) {
  for (const float odd : {kNan, -kNan, kInfinity}) {
    for (const size_t index : {0, 500, 999}) {
      Floats row = normal(1000);
      row[index] = odd;
      EXPECT_TRUE(same_bits(send_row(row, top(8)).values, row));
    }
  }
  for (const float filler : {-kInfinity, -kLargest, kNan}) {
    Floats row(1000, filler);
    row[17] = 1;
    EXPECT_TRUE(same_bits(send_row(row, top(8)).values, row));
  }
}

TEST(TopLogits, KeepingHalfARowOrMoreIsExact) {
  const Floats row = normal(100);
  for (const uint32_t keep : {50, 100, 101, 65536}) {
    EXPECT_TRUE(same_bits(send_row(row, top(keep)).values, row));
  }
}

TEST(HalfLogits, AreRoundedToNearest) {
  Floats row = normal(1003);
  std::ranges::copy(Floats{65519, -65519, kInfinity, -kInfinity, 1e-7F, -0.F}, row.begin());
  const Received received = send_row(row, kHalves);
  EXPECT_EQ(received.bytes, 2 * row.size());
  for (float& value : row) value = f16_to_float(float_to_f16(value));
  EXPECT_TRUE(same_bits(received.values, row));
  row[1] = row.back() = kNan;
  const Floats with_nans = send_row(row, kHalves).values;
  EXPECT_TRUE(std::isnan(with_nans[1]) && std::isnan(with_nans.back()));
}

TEST(HalfLogits, ARowThatWouldOverflowIsExact) {
  for (const float large : {65520.F, -65520.F, kLargest}) {
    for (const size_t index : {0, 1002}) {
      Floats row = normal(1003);
      row[index] = large;
      EXPECT_TRUE(same_bits(send_row(row, kHalves).values, row));
    }
  }
}

TEST(LogitRows, MayStraddlePieces) {
  Floats rows = normal(1500);
  rows[700] = kInfinity;
  for (const LogitPrecision precision : {kHalves, top(5)}) {
    const Floats whole = send_rows(rows, {300, precision}).values;
    for (const size_t piece_bytes : {1, 7, 1199, 1200, 1201, 2999}) {
      EXPECT_TRUE(same_bits(send_rows(rows, {300, precision}, piece_bytes).values, whole));
    }
  }
}

TEST(LogitRows, TooLongForAFrameAreExact) {
  const Floats row = normal(kMaxPayloadBytes / 2 + 1);
  EXPECT_TRUE(same_bits(send_row(row, kHalves).values, row));
}

TEST(LogitRows, WrongPayloadsAreRefused) {
  struct Payload {
    float floor;
    std::array<KeptLogit, 2> kept;
  };
  Floats row(10);
  const auto decode_as = [&](LogitPrecision precision, Coding coding, const Payload& payload) {
    decode_logit_row(precision, coding, std::as_bytes(std::span(&payload, 1)),
                     std::as_writable_bytes(std::span(row)));
  };
  const auto refused = [&](LogitPrecision precision, Coding coding, const Payload& payload) {
    return fails_with(ErrorCode::protocol, {}, [&] { decode_as(precision, coding, payload); });
  };
  const Payload good{-1, {{{2, 5}, {9, 4}}}};
  decode_as(top(2), Coding::top, good);
  EXPECT_EQ(row, (Floats{-1, -1, 5, -1, -1, -1, -1, -1, -1, 4}));
  EXPECT_TRUE(refused(top(3), Coding::top, good));
  EXPECT_TRUE(refused(top(2), Coding::halves, good));
  EXPECT_TRUE(refused({}, Coding::halves, good));
  EXPECT_TRUE(refused(kHalves, Coding::top, good));
  EXPECT_TRUE(refused(top(2), Coding::top, {-1, {{{2, 5}, {10, 4}}}}));
  EXPECT_TRUE(refused(top(2), Coding::top, {-1, {{{2, 5}, {2, 4}}}}));
  EXPECT_TRUE(refused(top(2), Coding::top, {4, good.kept}));
  EXPECT_TRUE(refused(top(2), Coding::top, {kNan, good.kept}));
}

}  // namespace
}  // namespace outboard::wire
