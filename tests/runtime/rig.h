// An engine on a CPU device that can be made to fail, and clients with a small model.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "device/cpu/cpu_device.h"
#include "runtime/fixture.h"

namespace outboard::check {

/// What a test does to its devices, and sees of them.
struct Mishaps {
  std::atomic<int> open_devices{0};
  std::atomic<int> handed_back{0};
  std::atomic<int64_t> live_bytes{0};
  std::atomic<int64_t> capacity{int64_t{1} << 30};  ///< Falls when another program takes some.
  std::atomic<int> allocations_left{INT32_MAX};
  std::atomic<bool> broken{false};
};

class FallibleDevice final : public Device {
 public:
  FallibleDevice(Mishaps& mishaps, const std::string& name)
      : mishaps_(mishaps),
        inner_(cpu::open_device({.threads = 2, .reference = name == "cpu"})),
        info_(complete_device_info(DeviceKind::cpu, name, "for tests", uint64_t{1} << 30)) {
    ++mishaps_.open_devices;
  }
  ~FallibleDevice() override { --mishaps_.open_devices; }

  const DeviceInfo& info() const override { return info_; }
  uint64_t free_bytes() const override {
    return std::max<int64_t>(mishaps_.capacity - mishaps_.live_bytes, 0);
  }
  Memory allocate(uint64_t bytes) override {
    require_whole();
    if (--mishaps_.allocations_left < 0) fail(ErrorCode::out_of_memory, "the test refuses memory");
    const Memory memory = inner_->allocate(bytes);
    mishaps_.live_bytes += static_cast<int64_t>(bytes);
    return {memory.get(), [&live = mishaps_.live_bytes, memory, bytes](std::byte*) {
              live -= static_cast<int64_t>(bytes);
            }};
  }
  std::unique_ptr<Stream> create_stream(Priority priority) override {
    require_whole();
    return inner_->create_stream(priority);
  }
  void hand_back() override { ++mishaps_.handed_back; }
  std::span<const Pattern> patterns() const override { return inner_->patterns(); }
  uint64_t packed_bytes(const Layout& layout) const override {
    return inner_->packed_bytes(layout);
  }

 private:
  void require_whole() const {
    if (mishaps_.broken) fail(ErrorCode::device_failure, "an illegal instruction");
  }

  Mishaps& mishaps_;
  std::unique_ptr<Device> inner_;
  DeviceInfo info_;
};

template <typename Condition>
bool comes_true(const Condition& condition) {
  for (int tries = 0; tries < 6000 && !condition(); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  return condition();
}

/// Four matrices, and a state that each step passes through them.
class ToyClient {
 public:
  static constexpr int64_t kWidth = 256;
  static constexpr int kLayers = 4;
  static constexpr uint64_t kMatrixBytes = kWidth * kWidth / 32 * 34;
  static constexpr uint64_t kModelBytes = kLayers * kMatrixBytes;

  static Bytes matrix(uint64_t model, int layer) {
    Bytes bytes = Random(model * kLayers + layer).bytes(kMatrixBytes);
    for (size_t block = 0; block < bytes.size(); block += 34) bytes[block + 1] = std::byte{0x14};
    return bytes;
  }

  ToyClient(const std::shared_ptr<Engine>& engine, uint64_t model, Account* account)
      : workspace(engine, {}, account) {
    weights = workspace.allocate(kModelBytes);
    const std::vector<WeightName> held = workspace.list_weights();
    for (int layer = 0; layer < kLayers; ++layer) {
      const Bytes bytes = matrix(model, layer);
      const WeightName name{digest_of(bytes), bytes.size()};
      if (std::ranges::count(held, name) > 0) {
        workspace.bind_weight(place(layer), name.digest);
      } else {
        workspace.write_weight(place(layer), bytes);
        ++uploads;
      }
    }
    state_ = {workspace.allocate(kWidth * 4), 0, kWidth * 4};
    workspace.fill(state_, 0x3f);
    GraphBuilder builder;
    const ValueId state = builder.view(state_.buffer, 0, Layout::dense(Type::f32, dims(kWidth)));
    ValueId x = state;
    for (int layer = 0; layer < kLayers; ++layer) {
      const Layout layout = Layout::dense(Type::q8_0, dims(kWidth, kWidth));
      x = builder.apply(Op::matmul, {builder.view(weights, place(layer).offset, layout), x});
    }
    builder.apply_into(state, Op::rms_norm, {x}, Parameters::of(NormParameters{1e-6F}));
    plan_ = workspace.prepare(builder.finish());
  }

  Region place(int layer) const { return {weights, layer * kMatrixBytes, kMatrixBytes}; }
  Bytes step() {
    workspace.run(plan_);
    return read_bytes(workspace, state_);
  }

  LocalWorkspace workspace;
  BufferId weights = 0;
  int uploads = 0;

 private:
  Region state_;
  PlanId plan_ = 0;
};

class Rig : public testing::Test {
 public:
  ~Rig() override {
    engine.reset();
    EXPECT_EQ(mishaps.live_bytes, 0);
    std::filesystem::remove_all(folder);
  }

 protected:
  Rig() {
    std::string path = (std::filesystem::temp_directory_path() / "outboard-test-XXXXXX").string();
    folder = mkdtemp(path.data());
    options.device = "gpu:0";
    options.owns_process = true;
    options.open_device = [this](const std::string& name) {
      return std::make_unique<FallibleDevice>(mishaps, name);
    };
  }

  void start() {
    engine.reset();
    engine = std::make_shared<Engine>(options);
  }
  std::unique_ptr<ToyClient> load(uint64_t model, const std::string& account = "ann") {
    return std::make_unique<ToyClient>(engine, model, &engine->account(account, quota));
  }
  /// What an undisturbed client gets at each step.
  static std::vector<Bytes> expected_steps(uint64_t model, int count) {
    ToyClient client(std::make_shared<Engine>(cpu::open_device({.threads = 2})), model, nullptr);
    std::vector<Bytes> steps(count);
    for (Bytes& step : steps) step = client.step();
    return steps;
  }
  static Bytes first_step(uint64_t model) { return expected_steps(model, 1)[0]; }
  void await_saving() {
    ASSERT_TRUE(comes_true([&] { return engine->status().unsaved_weights == 0; }));
  }

  /// For one model with its padding and state, but not for two.
  static constexpr uint64_t kRoomForOne = ToyClient::kModelBytes * 3 / 2;

  std::filesystem::path folder;
  Mishaps mishaps;
  EngineOptions options;
  uint64_t quota = 0;
  std::shared_ptr<Engine> engine;
};

}  // namespace outboard::check
