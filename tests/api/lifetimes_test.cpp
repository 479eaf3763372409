// Ownership and threads in the C API, where the sanitizers can watch. Python's tests have the rest.
#include <gtest/gtest.h>
#include <outboard/array.h>

#include <array>
#include <atomic>
#include <random>
#include <thread>
#include <vector>

namespace {

outboard_device open_cpu() {
  outboard_device device{};
  EXPECT_EQ(outboard_device_open("cpu", nullptr, &device), OUTBOARD_OK) << outboard_last_error();
  return device;
}

outboard_array filled(outboard_device device, int64_t count, float value) {
  const std::vector<float> values(count, value);
  const outboard_layout layout{OUTBOARD_FLOAT32, 1, &count, nullptr};
  outboard_array array{};
  EXPECT_EQ(outboard_array_upload(device, &layout, values.data(), &array), OUTBOARD_OK);
  return array;
}

outboard_status read_sum(outboard_array array, float* sum) {
  outboard_array total{};
  outboard_status status =
      outboard_reduce(OUTBOARD_SUM, array, nullptr, OUTBOARD_ALL_AXES, 0, &total);
  if (status == OUTBOARD_OK) status = outboard_array_download(total, sum, sizeof *sum);
  EXPECT_EQ(outboard_array_free(total), OUTBOARD_OK);
  return status;
}

void count_release(void* count) { ++*static_cast<int*>(count); }

TEST(CApi, ArraysKeepTheirValuesWhileOthersComeAndGo) {
  struct Slot {
    outboard_array array{};
    float sum = 0;
  };
  const outboard_device device = open_cpu();
  std::array<Slot, 12> slots;
  std::mt19937 random(1);
  for (int step = 0; step < 600; ++step) {
    Slot& slot = slots[random() % slots.size()];
    const Slot other = slots[random() % slots.size()];
    Slot next;
    if (other.array.id != 0 && random() % 2 == 0) {
      ASSERT_EQ(outboard_unary(OUTBOARD_NEGATIVE, other.array, &next.array), OUTBOARD_OK);
      next.sum = -other.sum;
    } else {
      const auto count = static_cast<int64_t>(random() % (random() % 16 == 0 ? 900'000 : 3000));
      next = {filled(device, count, 1), static_cast<float>(count)};
    }
    ASSERT_EQ(outboard_array_free(slot.array), OUTBOARD_OK);
    slot = next;
    if (step % 50 == 0) {
      ASSERT_EQ(outboard_device_trim(device), OUTBOARD_OK);
    }

    const Slot& checked = slots[random() % slots.size()];
    float sum = 0;
    ASSERT_EQ(read_sum(checked.array, &sum),
              checked.array.id != 0 ? OUTBOARD_OK : OUTBOARD_INVALID_HANDLE);
    ASSERT_EQ(sum, checked.sum) << "step " << step;
  }
  EXPECT_EQ(outboard_device_close(device), OUTBOARD_OK);
  for (const Slot& slot : slots) EXPECT_EQ(outboard_array_free(slot.array), OUTBOARD_OK);
}

TEST(CApi, BorrowedMemoryIsReleasedOnceWhateverEndsFirst) {
  std::array<float, 4> values{1, 2, 3, 4};
  const int64_t count = values.size();
  const outboard_layout layout{OUTBOARD_FLOAT32, 1, &count, nullptr};
  for (const bool closes_first : {false, true}) {
    const outboard_device device = open_cpu();
    int releases = 0;
    outboard_array array{};
    EXPECT_EQ(
        outboard_array_borrow(device, nullptr, values.data(), count_release, &releases, &array),
        OUTBOARD_INVALID_ARGUMENT);
    EXPECT_EQ(releases, 1);
    ASSERT_EQ(
        outboard_array_borrow(device, &layout, values.data(), count_release, &releases, &array),
        OUTBOARD_OK);
    float sum = 0;
    EXPECT_EQ(read_sum(array, &sum), OUTBOARD_OK);
    EXPECT_EQ(sum, 10);
    size_t bytes = 0;
    EXPECT_EQ(outboard_array_get_bytes(array, &bytes), OUTBOARD_OK);
    EXPECT_EQ(bytes, sizeof values);
    EXPECT_EQ(closes_first ? outboard_device_close(device) : outboard_array_free(array), 0);
    EXPECT_EQ(releases, 1);
    EXPECT_EQ(closes_first ? outboard_array_free(array) : outboard_device_close(device), 0);
    EXPECT_EQ(releases, 2);
  }
}

TEST(CApi, AnArrayMayBeFreedAndItsDeviceClosedUnderOtherThreads) {
  const outboard_device device = open_cpu();
  const outboard_array ones = filled(device, 100, 1);
  std::array<outboard_array, 2> pending{};
  for (outboard_array& array : pending)
    ASSERT_EQ(outboard_binary(OUTBOARD_ADD, ones, ones, &array), OUTBOARD_OK);

  std::atomic<int> reads = 0;
  std::vector<std::jthread> threads(4);
  for (size_t index = 0; index < threads.size(); ++index) {
    threads[index] = std::jthread([&, array = pending[index % 2]] {
      float sum = 0;
      outboard_status status = OUTBOARD_OK;
      for (; (status = read_sum(array, &sum)) == OUTBOARD_OK; ++reads) EXPECT_EQ(sum, 200);
      EXPECT_EQ(status, OUTBOARD_INVALID_HANDLE);
    });
  }
  const auto await_reads = [&] {
    const int enough = reads + 100;
    while (reads < enough && !HasFailure()) std::this_thread::yield();
  };
  await_reads();
  EXPECT_EQ(outboard_array_free(ones), OUTBOARD_OK);
  EXPECT_EQ(outboard_array_free(pending[0]), OUTBOARD_OK);
  await_reads();
  EXPECT_EQ(outboard_device_close(device), OUTBOARD_OK);
  EXPECT_EQ(outboard_array_free(pending[1]), OUTBOARD_OK);
}

}  // namespace
