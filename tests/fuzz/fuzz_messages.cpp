// Any bytes are a message or a protocol Error, and a message survives being encoded again.
#include <cstdlib>
#include <vector>

#include "wire/messages.h"

namespace outboard::fuzz {
namespace {

std::vector<std::byte> encoded(const wire::Message& message) {
  wire::Encoder encoder;
  const std::span bytes = encoder.encode(message);
  return {bytes.begin(), bytes.end()};
}

void test_message(std::span<const std::byte> input) {
  wire::Message message;
  try {
    message = wire::decode(input);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::protocol) throw;
    return;
  }
  const std::vector<std::byte> again = encoded(message);
  if (encoded(wire::decode(again)) != again) std::abort();
}

}  // namespace
}  // namespace outboard::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  outboard::fuzz::test_message(std::as_bytes(std::span(bytes, size)));
  return 0;
}
