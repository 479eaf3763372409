// Whatever happens to its extents, a buffer behaves as an array of bytes.
#include <algorithm>
#include <cstring>
#include <map>

#include "runtime/fixture.h"

namespace outboard::check {
namespace {

constexpr int64_t kBytes = 8192;

class Model {
 public:
  // With an odd seed, weights have names.
  explicit Model(uint64_t seed)
      : workspace_(strict_.engine, {}, seed % 2 == 1 ? &strict_.engine->account("ann") : nullptr),
        random_(seed) {}

  void step() {
    (this->*random_.pick({&Model::write, &Model::write_weight, &Model::write_weight, &Model::mark,
                          &Model::fill, &Model::copy, &Model::read, &Model::prepare_copy,
                          &Model::prepare_product, &Model::run, &Model::run, &Model::bind,
                          &Model::swap_now_and_then}))();
  }
  void expect_equal(Region region) {
    ASSERT_TRUE(std::ranges::equal(read_bytes(workspace_, region), bytes_at(region)));
  }
  Region all() const { return {buffer_, 0, kBytes}; }
  int packs() const { return strict_.ledger.packs; }

 private:
  struct Planned {
    PlanId id;
    std::function<void()> effect;
  };

  std::span<std::byte> bytes_at(Region region) {
    return std::span(bytes_).subspan(region.offset, region.bytes);
  }
  Region place(int64_t bytes) {
    const int64_t offset = random_.below(kBytes - bytes + 1) & -random_.pick({4, 512});
    return {buffer_, static_cast<uint64_t>(offset), static_cast<uint64_t>(bytes)};
  }
  // Often one that was a weight, as only an exact match is packed.
  Region any_region() {
    if (!weights_.empty() && random_.one_in(3)) return random_.pick(weights_);
    return place(random_.one_in(2) ? 512 : 4 * random_.between(1, random_.pick({3, 100, 1500})));
  }
  // Small numbers, so that any four aligned bytes are a finite float.
  std::span<std::byte> scramble(Region region) {
    for (std::byte& byte : bytes_at(region)) byte = static_cast<std::byte>(random_.below(64));
    return bytes_at(region);
  }

  void write() {
    Region region = any_region();
    if (random_.one_in(2)) region = {buffer_, region.offset + 1, region.bytes - 2};
    workspace_.write(region, scramble(region));
  }
  void write_weight() {
    const Region region = any_region();
    const std::span bytes = scramble(region);
    uploaded_[digest_of(bytes)].assign(bytes.begin(), bytes.end());
    workspace_.write_weight(weights_.emplace_back(region), bytes);
  }
  void bind() {
    const std::vector<WeightName> held = workspace_.list_weights();
    if (held.empty()) return;
    const WeightName name = random_.pick(held);
    Region region = place(static_cast<int64_t>(name.bytes));
    region.offset -= region.offset % kMemoryAlignment;
    std::ranges::copy(uploaded_.at(name.digest), bytes_at(region).begin());
    workspace_.bind_weight(weights_.emplace_back(region), name.digest);
  }
  void swap_now_and_then() {
    if (!random_.one_in(4)) return;
    strict_.engine->release();
    EXPECT_EQ(strict_.ledger.live_bytes, 0);
    strict_.engine->acquire();
  }
  void mark() { workspace_.mark_weight(weights_.emplace_back(any_region())); }
  void fill() {
    const Region region = any_region();
    const auto value = static_cast<uint8_t>(random_.below(64));
    std::ranges::fill(bytes_at(region), std::byte{value});
    workspace_.fill(region, value);
  }
  void move_bytes(Region to, Region from) {
    std::memmove(&bytes_[to.offset], &bytes_[from.offset], to.bytes);
  }
  void copy() {
    const Region from = any_region();
    const Region to = place(from.bytes);
    if (to.offset < from.offset + from.bytes && from.offset < to.offset + to.bytes) return;
    move_bytes(to, from);
    workspace_.copy(to, from);
  }
  void read() { expect_equal(any_region()); }

  ValueId column(GraphBuilder& builder, Region region, bool lying = false) const {
    const auto count = static_cast<int64_t>(region.bytes / 4);
    return builder.view(buffer_, region.offset,
                        Layout::dense(Type::f32, lying ? dims(count) : dims(1, count)));
  }
  void prepare_copy() {
    const Region from = any_region();
    const Region to = place(from.bytes);
    GraphBuilder builder;
    builder.apply_into(column(builder, to), Op::copy, {column(builder, from)});
    plans_.push_back({workspace_.prepare(builder.finish()), [=, this] { move_bytes(to, from); }});
  }
  // A column times one is a copy that reads packed weights.
  void prepare_product() {
    const Region from = weights_.empty() ? any_region() : weights_.back();
    const Region to = place(from.bytes);
    const std::array one = {1.0F};
    workspace_.write({one_, 0, 4}, std::as_bytes(std::span(one)));
    GraphBuilder builder;
    const ValueId x = builder.view(one_, 0, Layout::dense(Type::f32, dims(1)));
    builder.apply_into(column(builder, to, true), Op::matmul, {column(builder, from), x});
    plans_.push_back({workspace_.prepare(builder.finish()), [=, this] { move_bytes(to, from); }});
  }
  void run() {
    if (plans_.empty()) return;
    const Planned plan = random_.pick(plans_);
    workspace_.run(plan.id);
    plan.effect();
  }

  StrictWorkspace strict_;
  LocalWorkspace workspace_;
  Random random_;
  BufferId buffer_ = workspace_.allocate(kBytes);
  BufferId one_ = workspace_.allocate(4);
  Bytes bytes_ = Bytes(kBytes);
  std::vector<Region> weights_;
  std::vector<Planned> plans_;
  std::map<Digest, Bytes> uploaded_;
};

TEST(Buffer, FollowsAnArrayOfBytesThroughRandomCalls) {
  int packs = 0;
  for (uint64_t seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Model model(seed);
    for (int step = 0; step < 150; ++step) model.step();
    model.expect_equal(model.all());
    packs += model.packs();
  }
  EXPECT_GT(packs, 400);
}

// A few bytes left over from each round must not keep a whole allocation alive.
TEST(Buffer, HoldsLittleMoreMemoryThanItsSize) {
  constexpr uint64_t kSize = 1 << 18;
  StrictWorkspace strict;
  LocalWorkspace& workspace = strict.workspace;
  const BufferId buffer = workspace.allocate(kSize);
  for (uint64_t start = 0; start < 400; start += 8) {
    workspace.fill({buffer, start, kSize - start}, 1);
    workspace.mark_weight({buffer, start + 4, 4});
    workspace.mark_weight({buffer, start + 8, kSize - start - 8});
  }
  EXPECT_LT(strict.ledger.live_bytes, 3 * kSize);
}

TEST(Buffer, MarksNoWeightThatWouldExceedTheQuota) {
  constexpr uint64_t kSize = StrictWorkspace::kLimit / 4 * 3;
  StrictWorkspace strict;
  const BufferId buffer = strict.workspace.allocate(kSize);
  const Bytes bytes = Random(1).bytes(kSize);
  strict.workspace.write({buffer, 0, kSize}, bytes);
  strict.workspace.mark_weight({buffer, 0, kSize / 2 - 256});
  EXPECT_LE(strict.ledger.live_bytes, StrictWorkspace::kLimit);
  EXPECT_EQ(read_bytes(strict.workspace, {buffer, 0, kSize}), bytes);
}

TEST(Buffer, SurvivesMoreWeightsThanItKeepsApart) {
  StrictWorkspace strict;
  const BufferId buffer = strict.workspace.allocate(1000);
  const Bytes bytes = Random(1).bytes(1000);
  for (uint64_t at = 0; at < 1000; at += 2) {
    strict.workspace.write_weight({buffer, at, 2}, std::span(bytes).subspan(at, 2));
  }
  EXPECT_EQ(read_bytes(strict.workspace, {buffer, 0, 1000}), bytes);
  EXPECT_LT(strict.ledger.live_bytes, 10000);
}

}  // namespace
}  // namespace outboard::check
