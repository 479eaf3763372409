// Releasing the device and acquiring it again.
#include <cstring>
#include <future>

#include "runtime/rig.h"

namespace outboard::check {
namespace {

using namespace std::chrono_literals;
using Swapping = Rig;

TEST_F(Swapping, NoDeviceIsHeldBeforeAClientNeedsIt) {
  start();
  LocalWorkspace workspace(engine);
  workspace.finish();
  EXPECT_EQ(engine->status().state, DeviceState::idle);
  EXPECT_EQ(mishaps.open_devices, 0);
  EXPECT_EQ(mishaps.handed_back, 1);
  workspace.allocate(1);
  EXPECT_EQ(engine->status().state, DeviceState::active);
}

TEST_F(Swapping, ClientsWaitAndAreToldWhy) {
  start();
  const auto client = load(1);
  engine->release();
  engine->release();
  EXPECT_EQ(mishaps.open_devices, 0);
  EXPECT_EQ(mishaps.handed_back, 2);
  EXPECT_EQ(engine->status().used_bytes, 0);
  auto step = std::async(std::launch::async, [&] { return client->step(); });
  EXPECT_EQ(step.wait_for(100ms), std::future_status::timeout);
  EXPECT_EQ(client->workspace.waiting_reason(),
            "gpu:0 is released until someone runs `outboard acquire`");
  engine->acquire();
  EXPECT_EQ(step.get(), first_step(1));
}

TEST_F(Swapping, AWaitCanBeInterruptedAndBuffersFreedMeanwhile) {
  start();
  const auto client = load(1);
  engine->release();
  client->workspace.interrupt();
  EXPECT_TRUE(refuses([&] { client->step(); }, "stopped waiting", ErrorCode::link_failure));
  client->workspace.free(client->weights);
  EXPECT_LT(engine->status().host_bytes, ToyClient::kMatrixBytes);
}

TEST_F(Swapping, ResultsAreTheSameAcrossSwapsAtRandomMomentsUnderLoad) {
  options.cache_folder = folder;
  start();
  constexpr int kSteps = 150;
  std::atomic<int> running{4};
  std::vector<std::jthread> clients;
  for (const uint64_t model : {1, 1, 2, 3}) {
    clients.emplace_back([&, model] {
      const auto client = load(model);
      for (const Bytes& expected : expected_steps(model, kSteps))
        EXPECT_EQ(client->step(), expected);
      --running;
    });
  }
  Random random(1);
  for (int swaps = 0; running > 0 || swaps < 10; ++swaps) {
    engine->release(/*keep_memory=*/random.one_in(3));
    engine->acquire();
    std::this_thread::sleep_for(std::chrono::microseconds(random.below(5000)));
  }
}

TEST_F(Swapping, AnotherDeviceCarriesOnWithinRounding) {
  start();
  const std::vector<Bytes> expected = expected_steps(1, 3);
  const auto client = load(1);
  client->step();
  EXPECT_TRUE(refuses([&] { engine->acquire("cpu"); }, "release that"));
  for (const auto& [step, device] : {std::pair{1, "cpu"}, {2, "gpu:0"}}) {
    engine->release();
    engine->acquire(device);
    EXPECT_EQ(engine->device().name, device);
    const Bytes got = client->step();
    for (size_t at = 0; at < got.size(); at += 4) {
      std::array<float, 2> values{};
      std::memcpy(values.data(), &got[at], 4);
      std::memcpy(&values[1], &expected[step][at], 4);
      ASSERT_NEAR(values[0], values[1],
                  0.1);  // Of about 1; the fast kernels round inputs to 8 bits.
    }
  }
}

TEST_F(Swapping, AWeightMayArriveAcrossASwapAndAPartMayBeRepeated) {
  start();
  LocalWorkspace workspace(engine, {}, &engine->account("ann"));
  const Bytes bytes = Random(1).bytes(200000);
  const Region whole{workspace.allocate(bytes.size()), 0, bytes.size()};
  const auto send = [&](uint64_t done, uint64_t count) {
    workspace.write_weight_part(whole, done, count, [&](std::span<std::byte> piece) {
      std::memcpy(piece.data(), &bytes[done], piece.size());
      done += piece.size();
    });
  };
  send(0, 70001);
  const auto cut = [](std::span<std::byte>) { require(false, "cut"); };
  EXPECT_TRUE(refuses([&] { workspace.write_weight_part(whole, 70001, 100, cut); }, "cut"));
  engine->release();
  engine->acquire();
  EXPECT_TRUE(refuses([&] { send(5, 5); }, "out of order"));
  send(70001, 129999);
  EXPECT_EQ(workspace.list_weights(), std::vector({WeightName{digest_of(bytes), bytes.size()}}));
  EXPECT_EQ(read_bytes(workspace, whole), bytes);
}

TEST_F(Swapping, AReleaseWithoutHostMemoryChangesNothing) {
  options.host_memory_limit = kRoomForOne;
  start();
  const auto first = load(1);
  auto second = load(2);
  EXPECT_TRUE(refuses([&] { engine->release(); }, "nothing has changed", ErrorCode::out_of_memory));
  EXPECT_EQ(engine->status().state, DeviceState::active);
  EXPECT_EQ(engine->status().host_bytes, 0);
  EXPECT_EQ(second->step(), first_step(2));
  second.reset();
  engine->release();
  engine->acquire();
  EXPECT_EQ(first->step(), first_step(1));
}

TEST_F(Swapping, AnAcquireThatFailsAtAnyAllocationCanBeRetried) {
  start();
  const auto first = load(1);
  const auto second = load(2);
  engine->release();
  const uint64_t on_host = engine->status().host_bytes;
  for (int allowed = 0; allowed < 10; ++allowed) {
    mishaps.allocations_left = allowed;
    EXPECT_TRUE(
        refuses([&] { engine->acquire("gpu:1"); }, "stays released", ErrorCode::out_of_memory));
    EXPECT_EQ(engine->status().state, DeviceState::released);
    EXPECT_EQ(engine->status().host_bytes, on_host);
    EXPECT_EQ(engine->device().name, "gpu:0");
    EXPECT_EQ(mishaps.open_devices, 0);
  }
  mishaps.allocations_left = INT32_MAX;
  engine->acquire();
  EXPECT_EQ(first->step(), first_step(1));
  EXPECT_EQ(second->step(), first_step(2));
}

TEST_F(Swapping, ClientsThatHaveNoRoomAnywayDoNotBlockAnAcquire) {
  options.memory_limit = kRoomForOne + ToyClient::kModelBytes;
  start();
  const auto late = load(1);
  late->workspace.set_absent(true);
  const auto over_quota = load(2, "bob");
  const auto running = load(3, "cy");
  late->workspace.set_absent(false);
  engine->release();
  engine->account("bob", 1000);
  engine->acquire();
  EXPECT_FALSE(late->workspace.is_on_device());
  EXPECT_FALSE(over_quota->workspace.is_on_device());
  EXPECT_EQ(running->step(), first_step(3));
}

TEST_F(Swapping, AnIdleDeviceGoesAndComesBackByItselfUnlessReleasedByHand) {
  options.idle_release = 30ms;
  start();
  const std::vector<Bytes> expected = expected_steps(1, 2);
  const auto client = load(1);
  EXPECT_TRUE(comes_true([&] { return engine->status().state == DeviceState::idle; }));
  EXPECT_EQ(mishaps.open_devices, 0);
  EXPECT_EQ(client->step(), expected[0]);
  engine->release();
  auto step = std::async(std::launch::async, [&] { return client->step(); });
  EXPECT_EQ(step.wait_for(200ms), std::future_status::timeout);
  engine->acquire();
  EXPECT_EQ(step.get(), expected[1]);
}

TEST_F(Swapping, TheOwnersStepsRunWithoutTheDeviceAndAFailureLeavesItReleased) {
  std::string steps;
  bool works = false;
  const auto step = [&](char letter) {
    return [&, letter] {
      steps += letter;
      EXPECT_EQ(mishaps.open_devices, 0);
      require(works, "status 3");
    };
  };
  options.on_release = step('r');
  options.on_acquire = step('a');
  start();
  const auto client = load(1);
  EXPECT_TRUE(
      refuses([&] { engine->release(); }, "is released, but the owner's step failed: status 3"));
  EXPECT_TRUE(refuses([&] { engine->acquire(); }, "stays released: the owner's step failed"));
  works = true;
  engine->release();
  engine->acquire();
  EXPECT_EQ(steps, "rara");
  EXPECT_EQ(client->step(), first_step(1));
}

TEST_F(Swapping, AWakeThatFailsGivesTheDeviceBackToItsOwner) {
  std::atomic<int> with_owner{0};
  std::atomic<int> acquire_steps{0};
  std::atomic<bool> gone{false};
  options.on_release = [&] { ++with_owner; };
  options.on_acquire = [&] {
    --with_owner;
    ++acquire_steps;
  };
  options.open_device = [&](const std::string& name) {
    if (gone) fail(ErrorCode::device_failure, "the card is gone");
    return std::make_unique<FallibleDevice>(mishaps, name);
  };
  options.idle_release = std::chrono::milliseconds(20);
  start();
  LocalWorkspace(engine).memory();
  ASSERT_TRUE(comes_true([&] { return engine->status().state == DeviceState::idle; }));
  gone = true;
  EXPECT_TRUE(refuses([&] { LocalWorkspace(engine).memory(); }, "the card is gone",
                      ErrorCode::out_of_memory));
  EXPECT_EQ(acquire_steps, 1);
  EXPECT_EQ(with_owner, 1);
  EXPECT_EQ(engine->status().state, DeviceState::released);
  engine.reset();
}

TEST_F(Swapping, APauseTouchesNoMemory) {
  start();
  const auto client = load(1);
  auto leaver = std::make_unique<ToyClient>(engine, 2, nullptr);
  const int64_t held = mishaps.live_bytes;
  engine->release(/*keep_memory=*/true);
  leaver.reset();
  EXPECT_EQ(engine->status().state, DeviceState::paused);
  EXPECT_EQ(engine->status().host_bytes, 0);
  EXPECT_EQ(mishaps.live_bytes, held);
  EXPECT_TRUE(refuses([&] { engine->release(); }, "acquire it"));
  engine->acquire();
  EXPECT_LT(mishaps.live_bytes, kRoomForOne);
  EXPECT_EQ(client->step(), first_step(1));
}

TEST_F(Swapping, NothingRunsOnABrokenDevice) {
  int faults = 0;
  options.on_fault = [&](const Error&) { ++faults; };
  start();
  const auto first = load(1);
  const auto second = load(2);
  const BufferId buffer = first->workspace.allocate(4);
  mishaps.broken = true;
  constexpr ErrorCode kBroken = ErrorCode::device_failure;
  EXPECT_TRUE(refuses([&] { first->workspace.fill({buffer, 0, 4}, 1); }, "illegal", kBroken));
  mishaps.broken = false;
  EXPECT_TRUE(refuses([&] { second->step(); }, "gpu:0 has broken down: an illegal", kBroken));
  EXPECT_TRUE(refuses([&] { engine->acquire(); }, "broken down", kBroken));
  EXPECT_EQ(faults, 1);
}

}  // namespace
}  // namespace outboard::check
