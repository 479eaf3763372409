#include "client/probe.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "graph/builder.h"
#include "tensor/float16.h"

namespace outboard {
namespace {

constexpr double kLongEnoughSeconds = 0.1;
constexpr uint64_t kMaxTransferBytes = 32 << 20;
constexpr uint64_t kStreamedBytes = 1 << 30;  // Far more than a cache holds.
constexpr int64_t kWidth = 4096;
constexpr int64_t kHidden = 12288;
constexpr int64_t kPromptRows = 512;

/// A buffer that is freed with its scope.
class Scratch {
 public:
  Scratch(Workspace& workspace, uint64_t bytes)
      : workspace_(workspace), id_(workspace.allocate(bytes)) {}
  ~Scratch() {
    try {
      workspace_.free(id_);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has gone with its workspace.
    }
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  BufferId id() const { return id_; }

 private:
  Workspace& workspace_;
  BufferId id_;
};

template <typename Action>
double seconds_for(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Nothing on the way can compress it.
std::vector<std::byte> noise(size_t bytes) {
  std::vector<std::byte> result(bytes);
  std::minstd_rand random(bytes);
  std::ranges::generate(result, [&] { return static_cast<std::byte>(random() >> 8); });
  return result;
}

double round_trip(Workspace& workspace) {
  std::vector<double> times;
  double total = 0;
  while (times.size() < 5 || total < kLongEnoughSeconds) {
    total += times.emplace_back(seconds_for([&] { workspace.memory(); }));
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// Doubles a transfer until its time means something, and takes the best of three of that size.
template <typename Transfer>
double throughput(uint64_t most, double round_trip_seconds, const Transfer& transfer) {
  const auto time = [&](uint64_t bytes) {
    const double seconds = seconds_for([&] { transfer(bytes); });
    return std::max(seconds - round_trip_seconds, seconds / 2);
  };
  uint64_t bytes = std::min<uint64_t>(most, 64 << 10);
  const double enough = std::max(kLongEnoughSeconds, 2 * round_trip_seconds);
  double seconds = time(bytes);
  while (seconds < enough && 2 * bytes <= most) seconds = time(bytes *= 2);
  return static_cast<double>(bytes) / std::min({seconds, time(bytes), time(bytes)});
}

/// Sends `seed` once, and has the device repeat it, which spares a slow link.
void tile(Workspace& workspace, Region region, std::span<const std::byte> seed) {
  workspace.write({region.buffer, region.offset, seed.size()}, seed);
  for (uint64_t done = seed.size(); done < region.bytes; done *= 2) {
    const uint64_t bytes = std::min(done, region.bytes - done);
    workspace.copy({region.buffer, region.offset + done, bytes},
                   {region.buffer, region.offset, bytes});
  }
}

std::vector<std::byte> random_q4_k_blocks(size_t count) {
  const size_t block_bytes = type_info(Type::q4_k).block_bytes;
  std::vector<std::byte> blocks = noise(count * block_bytes);
  // A block starts with its two scales. These centre the weights on zero.
  const std::array scales = {float_to_f16(1e-4F), float_to_f16(7.5e-4F)};
  for (size_t at = 0; at < blocks.size(); at += block_bytes) store(&blocks[at], scales);
  return blocks;
}

/// Feed-forward layers of random weights, each of which waits for the one before, as a model's do.
class Layers {
 public:
  static uint64_t matrix_bytes() { return matrix(kWidth, kHidden).span_bytes(); }

  Layers(Workspace& workspace, uint64_t count)
      : workspace_(workspace),
        weights_(workspace, 2 * count * matrix_bytes()),
        activations_(workspace, 2 * kInputBytes) {
    const std::vector<std::byte> blocks = random_q4_k_blocks(61);
    for (uint64_t index = 0; index < 2 * count; ++index) {
      const Region region{weights_.id(), index * matrix_bytes(), matrix_bytes()};
      tile(workspace, region, blocks);
      workspace.mark_weight(region);
    }
    const std::array input = {0.5F, -1.0F, 0.25F, 2.0F, -0.75F};
    tile(workspace, {activations_.id(), 0, kInputBytes}, std::as_bytes(std::span(input)));
  }

  /// The device's time for `rows` rows to pass through the first `count` layers.
  double seconds(uint64_t count, int64_t rows) {
    const PlanId plan = workspace_.prepare(graph(count, rows));
    time_runs(plan, 1);  // The first run pays for setting up.
    int runs = 1;
    double total = time_runs(plan, runs);
    while (total < kLongEnoughSeconds && runs < 4096) total = time_runs(plan, runs *= 2);
    workspace_.drop(plan);
    return total / runs;
  }

 private:
  static constexpr uint64_t kInputBytes = kWidth * kPromptRows * sizeof(float);

  static Layout matrix(int64_t columns, int64_t rows) {
    return Layout::dense(Type::q4_k, {columns, rows, 1, 1});
  }

  Graph graph(uint64_t count, int64_t rows) const {
    GraphBuilder builder;
    const Layout layout = Layout::dense(Type::f32, {kWidth, rows, 1, 1});
    ValueId x = builder.view(activations_.id(), 0, layout);
    for (uint64_t layer = 0; layer < count; ++layer) {
      const uint64_t offset = 2 * layer * matrix_bytes();
      const ValueId up = builder.view(weights_.id(), offset, matrix(kWidth, kHidden));
      const ValueId down =
          builder.view(weights_.id(), offset + matrix_bytes(), matrix(kHidden, kWidth));
      x = builder.apply(Op::rms_norm, {x}, Parameters::of(NormParameters{1e-5F}));
      x = builder.apply(Op::matmul, {up, x});
      x = layer + 1 < count
              ? builder.apply(Op::matmul, {down, x})
              : builder.apply_into(builder.view(activations_.id(), kInputBytes, layout), Op::matmul,
                                   {down, x});
    }
    return builder.finish();
  }

  double time_runs(PlanId plan, int runs) {
    const FenceId start = workspace_.fence();
    for (int run = 0; run < runs; ++run) workspace_.run(plan);
    return workspace_.seconds_between(start, workspace_.fence());
  }

  Workspace& workspace_;
  Scratch weights_;
  Scratch activations_;
};

}  // namespace

LinkSpeed probe_link(Workspace& workspace) {
  const uint64_t most =
      std::clamp<uint64_t>(workspace.memory().free_bytes / 2, 1, kMaxTransferBytes);
  const Scratch buffer(workspace, most);
  std::vector<std::byte> data = noise(most);
  LinkSpeed speed{.round_trip_seconds = round_trip(workspace)};
  speed.up_bytes_per_second = throughput(most, speed.round_trip_seconds, [&](uint64_t bytes) {
    workspace.write({buffer.id(), 0, bytes}, std::span(data).first(bytes));
    workspace.finish();
  });
  tile(workspace, {buffer.id(), 0, most}, std::span(data).first(std::min<size_t>(most, 64 << 10)));
  speed.down_bytes_per_second = throughput(most, speed.round_trip_seconds, [&](uint64_t bytes) {
    workspace.read({buffer.id(), 0, bytes}, std::span(data).first(bytes));
    workspace.finish();
  });
  return speed;
}

DeviceSpeed probe_device(Workspace& workspace) {
  const uint64_t layer_bytes = 2 * Layers::matrix_bytes();
  // Repacking may need a second copy of the weights.
  const uint64_t room = std::min(kStreamedBytes, workspace.memory().free_bytes / 3);
  const uint64_t count = std::max<uint64_t>(room / layer_bytes, 1);
  Layers layers(workspace, count);
  DeviceSpeed speed{.weight_bytes = count * layer_bytes};
  speed.weight_bytes_per_second =
      static_cast<double>(speed.weight_bytes) / layers.seconds(count, 1);
  // A slow device would take many seconds over a whole batch.
  for (const int64_t rows : {kPromptRows / 8, kPromptRows}) {
    const double seconds = layers.seconds(1, rows);
    speed.prompt_flops = static_cast<double>(4 * kWidth * kHidden * rows) / seconds;
    if (seconds > kLongEnoughSeconds / 4) break;
  }
  return speed;
}

}  // namespace outboard
