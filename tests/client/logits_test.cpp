// Reads of logits through a real server, whose staged pieces end within rows.
#include <algorithm>

#include "client/open_workspace.h"
#include "server/loopback.h"

namespace outboard {
namespace {

using Floats = std::vector<float>;
using Kind = LogitPrecision::Kind;

class Logits : public Loopback {
 protected:
  static constexpr uint32_t kLength = 50'000;
  static constexpr uint32_t kRows = 7;

  Logits() {
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % kLength) / 999;
    workspace.write(region, std::as_bytes(std::span(values)));
  }

  Floats read(LogitPrecision precision, uint32_t length = kLength) {
    Floats result(values.size());
    workspace.read_logits(region, std::as_writable_bytes(std::span(result)), length, precision);
    workspace.finish();
    return result;
  }

  RemoteWorkspace workspace{address()};
  Floats values = Floats(size_t{kLength} * kRows);
  Region region{workspace.allocate(4 * values.size()), 0, 4 * values.size()};
};

TEST_F(Logits, ArriveAsAskedForAndLeaveOtherReadsExact) {
  EXPECT_EQ(read({}), values);
  const Floats halves = read({Kind::f16});
  EXPECT_NE(halves, values);
  const Floats top = read({Kind::top, 3});
  for (size_t i = 0; i < values.size(); ++i) {
    ASSERT_NEAR(halves[i], values[i], values[i] / 2048) << i;
    ASSERT_EQ(top[i], i % kLength >= kLength - 3 ? values[i] : top[0]) << i;
  }
  EXPECT_TRUE(std::ranges::equal(read_back(workspace, region), std::as_bytes(std::span(values))));
}

TEST_F(Logits, AReadThatFailsWithinARowLeavesNothingBehind) {
  const Floats expected = read({Kind::top, 3});
  controls.failing_piece = 1;
  EXPECT_TRUE(fails_with(ErrorCode::out_of_memory, {}, [&] { read({Kind::top, 3}); }));
  controls.failing_piece = -1;
  EXPECT_EQ(read({Kind::top, 3}), expected);
}

TEST_F(Logits, WrongRowsAreRefusedAtBothEnds) {
  RawPeer peer(address());
  peer.greet();
  peer.send(wire::Allocate{region.bytes});
  const BufferId buffer = std::get<wire::Allocated>(peer.receive()).buffer;
  for (const wire::LogitRows rows : {wire::LogitRows{0, {Kind::f16}},
                                     {kLength + 1, {Kind::f16}},
                                     {UINT32_MAX, {Kind::f16}},
                                     {kLength, {Kind::top, 0}},
                                     {kLength, {Kind::top, UINT32_MAX}},
                                     {kLength, {static_cast<Kind>(9)}}}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"logits"},
                           [&] { read(rows.precision, rows.length); }));
    peer.send(wire::Read{{buffer, 0, region.bytes}, rows});
    EXPECT_EQ(std::get<wire::Failure>(peer.receive()).code, ErrorCode::invalid_argument);
  }
  EXPECT_TRUE(works(workspace));
}

TEST(LogitPrecision, IsParsed) {
  EXPECT_EQ(parse_logit_precision("exact"), LogitPrecision{});
  EXPECT_EQ(parse_logit_precision("f16"), LogitPrecision{Kind::f16});
  EXPECT_EQ(parse_logit_precision("top:65536"), (LogitPrecision{Kind::top, 65536}));
  for (const char* text :
       {"", "f32", "top", "top:", "top:0", "top:-1", "top:5x", "top:65537", "top:4294967297"}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"top:K"}, [&] {
      parse_logit_precision(text);
    })) << text;
  }
}

}  // namespace
}  // namespace outboard
