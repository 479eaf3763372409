#include "wire/run_length.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace outboard::wire {
namespace {

constexpr size_t kWord = sizeof(ByteRun::pattern);
// Short runs that are forgiven before long ones have paid for them.
constexpr size_t kSpareRuns = 64;

// The bytes of the whole words at the start that equal the first.
size_t run_bytes(std::span<const std::byte> bytes) {
  size_t length = kWord;
  // A run equals itself moved by a word, which lets the C library's vector code do the scanning.
  const auto extend_by = [&](size_t step) {
    while (step <= bytes.size() - length &&
           std::memcmp(&bytes[length - kWord], &bytes[length], step) == 0) {
      length += step;
    }
  };
  extend_by(1024);
  extend_by(64);
  extend_by(kWord);
  return length;
}

}  // namespace

size_t ByteRun::expand_into(std::span<std::byte> to) {
  const size_t length = std::min<size_t>(bytes, to.size());
  std::array<uint32_t, 16> line{};
  line.fill(pattern);
  size_t done = 0;
  for (; done + sizeof line <= length; done += sizeof line) {
    std::memcpy(&to[done], line.data(), sizeof line);
  }
  if (done < length) std::memcpy(&to[done], line.data(), length - done);
  bytes -= length;
  pattern = std::rotr(pattern, static_cast<int>(length % kWord * 8));
  return length;
}

bool find_runs(std::span<const std::byte> bytes, std::vector<ByteRun>& runs) {
  runs.clear();
  for (size_t done = 0; done < bytes.size();) {
    if (runs.size() > kSpareRuns + done / (2 * sizeof(ByteRun))) return false;
    const std::span rest = bytes.subspan(done);
    ByteRun run{static_cast<uint32_t>(rest.size() < kWord ? rest.size() : run_bytes(rest))};
    std::memcpy(&run.pattern, rest.data(), std::min(kWord, rest.size()));
    runs.push_back(run);
    done += run.bytes;
  }
  return runs.size() * sizeof(ByteRun) < bytes.size() / 2;
}

}  // namespace outboard::wire
