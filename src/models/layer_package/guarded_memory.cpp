#include "models/layer_package/guarded_memory.h"

#include <algorithm>

namespace outboard::layer_package {
namespace {

// Repeated, it is a small finite number in every float format, so reading it poisons no sum.
constexpr uint8_t kBandByte = 0x2d;

bool is_untouched(Stream& stream, const std::byte* band) {
  bool untouched = true;
  stream.download(band, GuardedMemory::kBandBytes, [&](std::span<const std::byte> piece) {
    untouched = untouched && std::ranges::count(piece, std::byte{kBandByte}) == std::ssize(piece);
  });
  return untouched;
}

}  // namespace

GuardedMemory::GuardedMemory(Device& device, std::string name, uint64_t bytes)
    : name_(std::move(name)), bytes_(bytes), memory_(device.allocate(footprint(bytes))) {}

void GuardedMemory::clear(Stream& stream) const {
  stream.fill(memory_.get(), footprint(bytes_), kBandByte);
  stream.fill(data(), bytes_, 0);
}

void GuardedMemory::check(Stream& stream) const {
  const bool before = !is_untouched(stream, memory_.get());
  if (before || !is_untouched(stream, data() + bytes_)) {
    fail(ErrorCode::device_failure, "a kernel of the package wrote {} of {}, which has {} bytes",
         before ? "before the start" : "past the end", name_, bytes_);
  }
}

}  // namespace outboard::layer_package
