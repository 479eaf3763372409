#include "models/layer_package/executor.h"

#include <algorithm>

#include "base/text.h"
#include "formats/mapped_file.h"

namespace outboard::layer_package {
namespace {

constexpr size_t kFirstActivation = kOutputBuffer + 1;
constexpr uintptr_t kCallerAlignment = 16;  // The widest load that a kernel has.

NativeCode& native_code_of(Device& device) {
  if (NativeCode* native = device.native_code()) return *native;
  fail(ErrorCode::unsupported, "a layer package is GPU code, and the device is {}",
       device.info().name);
}

void check_caller_buffer(const Package& package, const PlannedBuffer& planned,
                         std::span<std::byte> given) {
  const uint64_t needed = caller_bytes(package, planned);
  require(given.size() >= needed,
          "the {} buffer is too small: it has {} bytes, and {} x {} tokens need {}", planned.name,
          given.size(), planned.tokens.width, planned.tokens.height, needed);
  require(reinterpret_cast<uintptr_t>(given.data()) % kCallerAlignment == 0,
          "the {} buffer must start at a multiple of {} bytes", planned.name, kCallerAlignment);
}

void check_resources(const Package& package, const LaunchPlan& plan, CallerBuffers buffers,
                     uint64_t memory_limit) {
  check_caller_buffer(package, plan.buffers[kInputBuffer], buffers.input);
  check_caller_buffer(package, plan.buffers[kOutputBuffer], buffers.output);
  const uint64_t needed = executor_bytes(package, plan.buffers);
  if (needed > memory_limit) {
    fail(ErrorCode::out_of_memory, "at this size the package needs {}, and the limit is {}",
         format_bytes(needed), format_bytes(memory_limit));
  }
}

}  // namespace

uint64_t caller_bytes(const Package& package, const PlannedBuffer& buffer) {
  return buffer.bytes + package.manifest.spare_bytes;
}

uint64_t executor_bytes(const Package& package, std::span<const PlannedBuffer> buffers) {
  uint64_t bytes = 0;
  for (const Layer& layer : package.network.layers)
    bytes += GuardedMemory::footprint(layer.weights.size());
  for (const PlannedBuffer& buffer : buffers.subspan(kFirstActivation))
    bytes += GuardedMemory::footprint(buffer.bytes);
  return bytes;
}

PackageCode read_code_for(const Package& package, Device& device) {
  return read_code(package, device.info().kind, native_code_of(device).target());
}

Executor::Executor(const Package& package, PackageCode code, Extent size, Device& device,
                   Stream& stream, CallerBuffers buffers, uint64_t memory_limit)
    : stream_(stream),
      code_(std::move(code)),
      addresses_{buffers.input.data(), buffers.output.data()} {
  NativeCode& native = native_code_of(device);
  const LaunchPlan plan = plan_launches(package, code_, size);
  check_resources(package, plan, buffers, memory_limit);

  for (const auto& named : code_) {
    formats::reading((package.folder / named.second.file).string(),
                     [&] { objects_[named.first] = native.load(named.second.bytes); });
  }
  allocate(package, plan, device);
  for (const std::vector<PlannedLaunch>& phase : plan.phases)
    phases_.push_back(native.record(stream, bind(package, phase)));
  native.launch(stream, bind(package, plan.preparation));
  check_guards();
}

Executor::Drain::~Drain() {
  try {
    stream.synchronize();
  } catch (const Error&) {
    // A stream that has failed runs nothing more.
  }
}

void Executor::queue(size_t phase) {
  require(phase < phases_.size(), "there is no phase {}: the package has {}", phase,
          phases_.size());
  phases_[phase]->replay();
}

void Executor::check_guards() {
  for (const GuardedMemory& memory : activations_) memory.check(stream_);
  for (const GuardedMemory& memory : weights_) memory.check(stream_);
}

void Executor::allocate(const Package& package, const LaunchPlan& plan, Device& device) {
  for (const Layer& layer : package.network.layers) {
    std::span<const std::byte> rest = layer.weights;
    const GuardedMemory& memory = weights_.emplace_back(
        device, fmt::format("the weights of layer {}", weights_.size()), rest.size());
    memory.clear(stream_);
    stream_.upload(memory.data(), rest.size(), [&](std::span<std::byte> piece) {
      std::ranges::copy(rest.first(piece.size()), piece.begin());
      rest = rest.subspan(piece.size());
    });
  }
  for (const PlannedBuffer& buffer : std::span(plan.buffers).subspan(kFirstActivation)) {
    const GuardedMemory& memory =
        activations_.emplace_back(device, fmt::format("buffer {}", buffer.name), buffer.bytes);
    memory.clear(stream_);
    addresses_.push_back(memory.data());
  }
}

std::vector<NativeLaunch> Executor::bind(const Package& package,
                                         std::span<const PlannedLaunch> launches) {
  const Network& network = package.network;
  std::vector<NativeLaunch> bound;
  for (const PlannedLaunch& launch : launches) {
    const NativeKernel kernel = objects_.at(network.layers[launch.layer].name)->find(launch.entry);
    if (launch.block.count() > kernel.most_threads) {
      fail(ErrorCode::unsupported, "{} asks for blocks of {} threads, and on this GPU may have {}",
           launch.entry, launch.block.count(), kernel.most_threads);
    }
    bound.push_back(
        {launch.entry, kernel, launch.grid, launch.block,
         parameter_block(*network.preset, launch, weights_[launch.layer].data(), addresses_)});
  }
  return bound;
}

}  // namespace outboard::layer_package
