#include <cstring>

#include "runtime/rig.h"
#include "runtime/turns.h"

namespace outboard::check {
namespace {

constexpr int64_t kFloats = 100;
constexpr uint64_t kFloatBytes = kFloats * sizeof(float);

class Borders : public Rig {
 protected:
  Borders() {
    start();
    workspace = std::make_unique<LocalWorkspace>(engine);
  }

  ForeignMemory lend(float* first, uint64_t bytes = kFloatBytes) {
    return {Memory(reinterpret_cast<std::byte*>(first), [this](std::byte*) { ++given_back; }),
            bytes};
  }
  static PlanId prepare_doubling(Workspace& on, Region to, Region from) {
    GraphBuilder builder;
    const Layout layout = Layout::dense(Type::f32, dims(kFloats));
    const ValueId x = builder.view(from.buffer, from.offset, layout);
    builder.apply_into(builder.view(to.buffer, to.offset, layout), Op::add, {x, x});
    return on.prepare(builder.finish());
  }

  int given_back = 0;
  std::vector<float> floats = std::vector<float>(4 * kFloats, 1.5F);
  std::unique_ptr<LocalWorkspace> workspace;
};

TEST_F(Borders, GraphsWorkOnImportedMemoryAtAnyAlignment) {
  const Region from = workspace->border().import_memory(lend(&floats[1]));
  const Region to = workspace->border().import_memory(lend(&floats[kFloats + 3]));
  EXPECT_EQ(from.offset, reinterpret_cast<uintptr_t>(&floats[1]) % kMemoryAlignment);
  workspace->run(prepare_doubling(*workspace, to, from));
  workspace->finish();
  std::vector<float> expected(floats.size(), 1.5F);
  std::fill_n(&expected[kFloats + 3], kFloats, 3.0F);
  EXPECT_EQ(floats, expected);
  EXPECT_EQ(workspace->memory().used_bytes, 0);

  workspace->free(from.buffer);
  EXPECT_EQ(given_back, 1);
  workspace.reset();
  EXPECT_EQ(given_back, 2);
}

TEST_F(Borders, NothingReachesPastImportedMemory) {
  const Region region = workspace->border().import_memory(lend(&floats[1]));
  const Region before{region.buffer, region.offset - 4, kFloatBytes};
  const Region after{region.buffer, region.offset + 4, kFloatBytes};
  EXPECT_TRUE(refuses([&] { workspace->fill(before, 0); }, "starts at offset"));
  EXPECT_TRUE(refuses([&] { workspace->fill(after, 0); }, "lie outside"));
  EXPECT_TRUE(refuses([&] { prepare_doubling(*workspace, before, before); }, "starts at offset"));
  EXPECT_TRUE(refuses([&] { prepare_doubling(*workspace, after, after); }, "outside"));
}

TEST_F(Borders, BadImportsAreRefusedAndGiveTheMemoryBack) {
  const auto import = [&](const ForeignMemory& foreign) {
    workspace->border().import_memory(foreign);
  };
  EXPECT_TRUE(refuses([&] { import(lend(floats.data(), 0)); }, "empty"));
  EXPECT_TRUE(refuses([&] { import(lend(floats.data(), UINT64_MAX)); }, "no room"));
  EXPECT_EQ(given_back, 2);
  EXPECT_TRUE(refuses([&] { import({.bytes = 8}); }, "an address or a descriptor"));
  EXPECT_TRUE(refuses([&] { import({.bytes = 8, .descriptor = 0, .allocation_bytes = 7}); },
                      "too small: it has 7 bytes, and 8 are needed"));
  EXPECT_TRUE(refuses(
      [&] { import({.bytes = 8, .descriptor = 0, .allocation_bytes = 8, .offset = UINT64_MAX}); },
      "too small"));
  EXPECT_TRUE(refuses([&] { workspace->border().import_semaphore({0}); }, "need a GPU",
                      ErrorCode::unsupported));
  engine->release();
}

TEST_F(Borders, WeightsDoNotMoveSharedMemory) {
  const Bytes matrix = ToyClient::matrix(1, 0);
  const Region whole{workspace->allocate(2 * matrix.size()), 0, 2 * matrix.size()};
  const Region first{whole.buffer, 0, matrix.size()};
  const Region second{whole.buffer, matrix.size(), matrix.size()};
  workspace->write_weight(first, matrix);
  const Memory memory = workspace->border().export_memory(whole);
  workspace->write_weight(second, matrix);
  workspace->mark_weight(first);
  EXPECT_EQ(std::memcmp(memory.get(), matrix.data(), matrix.size()), 0);
  EXPECT_EQ(std::memcmp(memory.get() + matrix.size(), matrix.data(), matrix.size()), 0);
  std::memset(memory.get(), 7, whole.bytes);
  EXPECT_EQ(read_bytes(*workspace, whole), Bytes(whole.bytes, std::byte{7}));
}

TEST_F(Borders, ExportedMemoryOutlivesItsWorkspaceAndStaysPaidFor) {
  const BufferId buffer = workspace->allocate(1024);
  workspace->fill({buffer, 512, 1}, 9);
  Memory memory = workspace->border().export_memory({buffer, 512, 8});
  workspace.reset();
  EXPECT_EQ(engine->status().used_bytes, 1024);
  const std::weak_ptr<Engine> watched = std::exchange(engine, nullptr);
  EXPECT_EQ(*memory, std::byte{9});
  EXPECT_FALSE(watched.expired());
  memory.reset();
  EXPECT_TRUE(watched.expired());
}

TEST_F(Borders, TheDeviceIsNotReleasedWhileAnythingIsShared) {
  const auto is_refused = [&] {
    return refuses([&] { engine->release(); }, "shared with other code") &&
           refuses([&] { engine->release(/*keep_memory=*/true); }, "shared with other code");
  };
  const Region imported = workspace->border().import_memory(lend(floats.data()));
  EXPECT_TRUE(is_refused());
  workspace->free(imported.buffer);

  const Region own{workspace->allocate(4), 0, 4};
  Memory exported = workspace->border().export_memory(own);
  std::memset(exported.get(), 5, own.bytes);
  EXPECT_TRUE(is_refused());
  exported.reset();

  std::shared_ptr<Event> mark = workspace->border().mark();
  EXPECT_TRUE(is_refused());
  mark.reset();

  engine->release();
  engine->acquire();
  EXPECT_EQ(read_bytes(*workspace, own), Bytes(4, std::byte{5}));
}

TEST_F(Borders, OnlyAnEngineThatOwnsItsProcessDestroysTheContext) {
  workspace.reset();
  options.owns_process = false;
  mishaps.handed_back = 0;
  start();
  const auto client = load(1);
  engine->release();
  EXPECT_EQ(mishaps.open_devices, 0);
  EXPECT_EQ(mishaps.handed_back, 0);
}

TEST_F(Borders, AnArrayPassesFromOneQueueToAnother) {
  LocalWorkspace first(engine, {.take_turns = false});
  LocalWorkspace second(engine, {.take_turns = false});
  const Region input = first.border().import_memory(lend(floats.data()));
  const Region middle{first.allocate(kFloatBytes), 0, kFloatBytes};
  first.run(prepare_doubling(first, middle, input));

  second.border().follow(*first.border().mark());
  const Region borrowed =
      second.border().import_memory({first.border().export_memory(middle), middle.bytes});
  first.free(middle.buffer);
  const Region output = second.border().import_memory(lend(&floats[kFloats]));
  second.run(prepare_doubling(second, output, borrowed));
  second.finish();
  EXPECT_EQ(floats[kFloats], 6);
}

TEST(Seats, OneThatTakesNoTurnsRunsDuringAnothersTurn) {
  struct Call final : Program {
    uint64_t work_bytes() const override { return 0; }
    void run(std::byte* /*work*/) override { action(); }
    std::function<void()> action;
  };
  const auto device = cpu::open_device({.threads = 1});
  const auto stream = device->create_stream(Priority::normal);
  Turns turns;
  Turns::Seat patient(turns, *stream, /*takes_turns=*/true);
  Turns::Seat eager(turns, *stream, /*takes_turns=*/false);
  bool ran = false;
  Call inner;
  Call outer;
  inner.action = [&] { ran = true; };
  outer.action = [&] { eager.run(inner, nullptr); };
  patient.run(outer, nullptr);
  EXPECT_TRUE(ran);
}

TEST_F(Borders, MemoryStatisticsFollowAllocations) {
  const BufferId large = workspace->allocate(4096);
  const BufferId small = workspace->allocate(1024);
  workspace->fill({small, 0, 1}, 1);
  EXPECT_EQ(workspace->memory().used_bytes, 5120);
  workspace->free(large);
  const MemoryReport report = workspace->memory();
  EXPECT_EQ(report.used_bytes, 1024);
  EXPECT_EQ(report.peak_bytes, 5120);
  EXPECT_EQ(report.pooled_bytes, 1024);
  EXPECT_EQ(report.fragmentation(), 0);
  EXPECT_EQ((MemoryReport{.pooled_bytes = 8, .pooled_unused_bytes = 2}).fragmentation(), 0.25);
  EXPECT_EQ(engine->memory(&engine->account("ann")).peak_bytes, 0);
}

}  // namespace
}  // namespace outboard::check
