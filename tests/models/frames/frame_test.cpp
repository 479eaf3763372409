#include "models/frames/frame.h"

#include <unistd.h>

#include "client/remote_workspace.h"
#include "device/cpu/cpu_device.h"
#include "runtime/local_workspace.h"
#include "server/loopback.h"
#include "support/expect.h"

namespace outboard {
namespace {

using check::refuses;

/// Copies its 16 bytes, and writes the phase after them.
class EchoPipeline final : public FramePipeline {
 public:
  explicit EchoPipeline(const bool& sound) : sound_(sound) {}

  FrameShape shape() const override { return {{4, 4, 16}, {17, 1, 17}, 3}; }
  void bind(Workspace& workspace, Region input, Region output) override {
    workspace_ = &workspace;
    input_ = input;
    output_ = output;
  }
  void queue(uint32_t phase) override {
    workspace_->copy({output_.buffer, output_.offset, 16}, input_);
    workspace_->fill({output_.buffer, output_.offset + 16, 1}, static_cast<uint8_t>(phase));
  }
  void check() override { require(sound_, "it overflowed"); }

 private:
  const bool& sound_;
  Workspace* workspace_ = nullptr;
  Region input_;
  Region output_;
};

class Frames : public Loopback {
 protected:
  std::unique_ptr<Frame> make(std::unique_ptr<Workspace> workspace,
                              const FrameImports& imports = {}) {
    return std::make_unique<Frame>(std::move(workspace), std::make_unique<EchoPipeline>(sound),
                                   imports);
  }
  std::unique_ptr<Workspace> local() {
    return std::make_unique<LocalWorkspace>(engine, Frame::kWorkspace);
  }
  std::unique_ptr<Workspace> remote() {
    return std::make_unique<RemoteWorkspace>(address(), Frame::kWorkspace);
  }
  ForeignMemory part(size_t offset, uint64_t bytes) {
    return {Memory(&memory.at(offset), [](std::byte*) {}), bytes};
  }
  static Bytes echo(int value, int phase) {
    Bytes bytes(16, static_cast<std::byte>(value));
    bytes.push_back(static_cast<std::byte>(phase));
    return bytes;
  }
  static Bytes run(Frame& frame, int value) {
    frame.write_input(Bytes(16, static_cast<std::byte>(value)));
    frame.launch();
    Bytes output(17);
    frame.read_output(output);
    return output;
  }

  bool sound = true;
  alignas(Frame::kAlignment) std::array<std::byte, 64> memory{};
};

TEST_F(Frames, TakeTheirPhasesInTurnHereAndOnAServer) {
  for (const auto& frame : {make(local()), make(remote())}) {
    for (int count = 0; count < 5; ++count) EXPECT_EQ(run(*frame, count), echo(count, count % 3));
    EXPECT_EQ(frame->phase(), 2);
    frame->set_phase(0);
    EXPECT_EQ(run(*frame, 9), echo(9, 0));
    EXPECT_GT(frame->last_milliseconds(), 0);
    EXPECT_TRUE(refuses([&] { frame->set_phase(3); }, "they are 0 to 2"));
  }
}

TEST_F(Frames, AnUnfinishedOneHasNoTimeAndIsNotOverwritten) {
  const auto frame = make(local());
  Bytes output(17);
  EXPECT_TRUE(frame->done());
  EXPECT_TRUE(refuses([&] { frame->last_milliseconds(); }, "before the first launch"));
  EXPECT_TRUE(refuses([&] { frame->read_output(output); }, "before the first launch"));
  controls.hold_events = true;
  frame->launch();
  EXPECT_FALSE(frame->done());
  EXPECT_FALSE(frame->wait_for(std::chrono::milliseconds(2)));
  EXPECT_TRUE(refuses([&] { frame->last_milliseconds(); }, "unfinished"));
  EXPECT_TRUE(refuses([&] { frame->launch(); }, "would overwrite"));
  EXPECT_EQ(frame->phase(), 1);
  controls.hold_events = false;
  frame->launch();
  EXPECT_TRUE(frame->wait_for(std::chrono::nanoseconds::max()));
}

TEST_F(Frames, TheTimeOutlastsManyReads) {
  const auto frame = make(local());
  Bytes output = run(*frame, 1);
  for (size_t count = 0; count < 2 * kTimedFences; ++count) frame->read_output(output);
  EXPECT_GT(frame->last_milliseconds(), 0);
}

TEST_F(Frames, NoFailureGoesUnreportedAndTheNextFrameRuns) {
  const auto frame = make(local());
  sound = false;
  frame->launch();
  EXPECT_TRUE(refuses([&] { frame->done(); }, "overflowed"));
  EXPECT_TRUE(frame->done());
  Bytes output(17);
  EXPECT_TRUE(refuses([&] { frame->read_output(output); }, "overflowed"));
  frame->launch();
  EXPECT_TRUE(refuses([&] { frame->launch(); }, "overflowed"));
  sound = true;
  EXPECT_EQ(run(*frame, 1), echo(1, 2));
}

TEST_F(Frames, WorkInPlaceOnImportedMemoryAndKeepTheDevice) {
  auto frame = make(local(), {part(0, 64), part(16, 48)});
  memory[3] = std::byte{7};
  memory[33] = std::byte{8};
  frame->set_phase(2);
  frame->launch();
  frame->wait();
  EXPECT_EQ(memory[19], std::byte{7});
  EXPECT_EQ(memory[32], std::byte{2});
  EXPECT_EQ(memory[33], std::byte{8});
  EXPECT_TRUE(refuses([&] { engine->release(); }, "shared with other code"));
  frame.reset();
  engine->release();
}

TEST_F(Frames, MemoryThatDoesNotFitIsRefused) {
  const auto create = [&](const FrameImports& imports) { make(local(), imports); };
  EXPECT_TRUE(refuses([&] { create({part(0, 15)}); },
                      "the imported input is too small: it has 15 bytes, and 4 x 4 needs 16"));
  EXPECT_TRUE(refuses([&] { create({.output = part(0, 16)}); }, "imported output is too small"));
  EXPECT_TRUE(refuses([&] { create({part(8, 16)}); }, "multiple of 16"));
  EXPECT_TRUE(refuses([&] { create({part(16, 16), part(0, 17)}); }, "overlap"));
  const auto frame = make(local());
  EXPECT_TRUE(refuses([&] { frame->write_input(Bytes(15)); }, "the input is too small"));
}

TEST_F(Frames, AServerRefusesImports) {
  EXPECT_TRUE(refuses([&] { make(remote(), {part(0, 16)}); }, "is on a server: copy the bytes",
                      ErrorCode::unsupported));
}

TEST_F(Frames, TheCpuImportsSharedMemoryAndLeavesTheDescriptorAlone) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::tmpfile(), std::fclose);
  const int descriptor = fileno(file.get());
  ASSERT_EQ(ftruncate(descriptor, 64), 0);
  const auto create = [&](int given, uint64_t claimed) {
    const auto cpu = std::make_shared<Engine>(cpu::open_device({.threads = 1}));
    return make(std::make_unique<LocalWorkspace>(cpu),
                {.output = ForeignMemory{.bytes = claimed - 32,
                                         .descriptor = given,
                                         .allocation_bytes = claimed,
                                         .offset = 32}});
  };
  EXPECT_TRUE(refuses([&] { create(descriptor, 65); }, "has 64 bytes, not 65"));
  const std::unique_ptr<FILE, int (*)(FILE*)> device(std::fopen("/dev/null", "r"), std::fclose);
  EXPECT_TRUE(refuses([&] { create(fileno(device.get()), 64); }, "needs its GPU"));
  run(*create(descriptor, 64), 5);
  Bytes found(17);
  ASSERT_EQ(pread(descriptor, found.data(), found.size(), 32), 17);
  EXPECT_EQ(found, echo(5, 0));
}

}  // namespace
}  // namespace outboard
