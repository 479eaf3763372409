#include "wire/messages.h"

#include "check/random.h"
#include "graph/builder.h"
#include "wire/expect_error.h"

namespace outboard::wire {
namespace {

using Bytes = std::vector<std::byte>;

Bytes encoded(const Message& message) {
  Encoder encoder;
  const std::span bytes = encoder.encode(message);
  return {bytes.begin(), bytes.end()};
}

Graph layers(int count) {
  GraphBuilder builder;
  const Layout row = Layout::dense(Type::f32, {4096, 1, 1, 1});
  const Layout matrix = Layout::dense(Type::q4_k, {4096, 4096, 1, 1});
  ValueId x = builder.view(1, 0, row);
  for (int layer = 0; layer < count; ++layer) {
    const ValueId weight = builder.view(2, layer * matrix.span_bytes(), matrix);
    const ValueId normal = builder.apply(Op::rms_norm, {x}, Parameters::of(NormParameters{1e-5F}));
    x = builder.apply(Op::add, {x, builder.apply(Op::matmul, {weight, normal})});
  }
  return builder.finish();
}

// No field has its default, and no two of a message are equal.
std::vector<Message> one_of_each() {
  const Region to{1, uint64_t{1} << 40, 3};
  const Region from{4, 5, uint64_t{1} << 41};
  return {Unknown{200},
          Hello{{Priority::high, false}, true},
          Welcome{"1.2.3",
                  complete_device_info(DeviceKind::hip, "gpu:1", "A card", 7),
                  {1, 2, 3, 4, 5},
                  {8, 9}},
          Failure{7, ErrorCode::out_of_memory, "no room"},
          Alive{},
          Data{Coding::runs},
          QueryMemory{},
          MemoryReport{1, 2},
          Allocate{uint64_t{1} << 42},
          Allocated{3},
          Free{4},
          Write{to, true},
          Fill{to, 9},
          Copy{to, from},
          Read{from, {10, {LogitPrecision::Kind::top, 11}}},
          MarkWeight{to},
          Prepare{layers(2)},
          Drop{5},
          wire::Run{6},
          Fence{},
          Reached{7, 0.5},
          QueryTime{8, 9},
          Elapsed{0.25}};
}

TEST(Messages, EveryKindSurvivesDecoding) {
  const std::vector<Message> messages = one_of_each();
  ASSERT_EQ(messages.size(), std::variant_size_v<Message>);
  for (const Message& message : messages) {
    const Message decoded = decode(encoded(message));
    EXPECT_EQ(decoded.index(), message.index());
    EXPECT_TRUE(encoded(decoded) == encoded(message)) << message.index();
  }
}

TEST(Messages, KindsKeepTheirNumbers) {
  // Its table is empty, so this is byte for byte a message of that kind with no fields.
  const auto kind = [](uint8_t number) { return decode(encoded(Unknown{number})); };
  EXPECT_TRUE(std::holds_alternative<Hello>(kind(1)));
  EXPECT_TRUE(std::holds_alternative<Data>(kind(5)));
  EXPECT_TRUE(std::holds_alternative<Free>(kind(10)));
  EXPECT_TRUE(std::holds_alternative<wire::Run>(kind(18)));
  EXPECT_TRUE(std::holds_alternative<Elapsed>(kind(22)));
}

TEST(Messages, AGraphArrivesAsItWasEvenIfItIsInvalid) {
  Graph graph = layers(3);
  graph.nodes[0].op = static_cast<Op>(999);
  graph.nodes[1].inputs = {1, kNoValue, 2, kNoValue, kNoValue, 77777};
  graph.nodes[2].parameters.words.back() = 5;
  graph.values[1].layout.strides[2] = -8;
  graph.values[2].storage = Storage::packed_weight;
  EXPECT_TRUE(std::get<Prepare>(decode(encoded(Prepare{graph}))).graph == graph);
  EXPECT_TRUE(std::get<Prepare>(decode(encoded(Prepare{}))).graph == Graph{});
}

TEST(Messages, RepeatedLayersTakeUnder50BytesForEachNode) {
  const Graph graph = layers(200);
  EXPECT_LT(encoded(Prepare{graph}).size(), 50 * graph.nodes.size());
}

TEST(Messages, AGraphBeyondTheLimitsIsNotExpanded) {
  Graph graph;
  graph.temporaries.resize(kMaxValues + 1);
  EXPECT_TRUE(
      fails_with(ErrorCode::protocol, {"too large"}, [&] { decode(encoded(Prepare{graph})); }));
}

TEST(Messages, APeersTextCannotForgeALogLine) {
  const Message decoded = decode(encoded(Failure{.text = "a\nb\x1b[2J"}));
  EXPECT_EQ(std::get<Failure>(decoded).text, "a?b?[2J");
}

TEST(Messages, DamagedOnesDecodeOrAreRejected) {
  check::Random random(1);
  int rejected = 0;
  for (const Message& message : one_of_each()) {
    const Bytes whole = encoded(message);
    for (int round = 0; round < 1000; ++round) {
      const int64_t size = random.one_in(4) ? random.below(std::ssize(whole)) : std::ssize(whole);
      Bytes bytes(whole.begin(), whole.begin() + size);
      if (size > 0) bytes[random.below(size)] = static_cast<std::byte>(random.bits());
      try {
        decode(bytes);
      } catch (const Error& error) {
        ASSERT_EQ(error.code(), ErrorCode::protocol);
        ++rejected;
      }
    }
  }
  EXPECT_GT(rejected, 5000);
}

}  // namespace
}  // namespace outboard::wire
