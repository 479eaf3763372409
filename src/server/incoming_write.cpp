#include "server/incoming_write.h"

namespace outboard {

void IncomingWrite::start(const wire::Write& call, uint64_t request) {
  call_ = call;
  request_ = request;
  done_ = 0;
  refused_ = false;
  if (call.to.bytes == 0) workspace_.check(call.to);
}

void IncomingWrite::take(const wire::Data& data) {
  const bool coded = data.coding != wire::Coding::plain;
  wire::expect(!coded || data.coding == wire::Coding::runs, "unknown coding {}",
               static_cast<int>(data.coding));
  const uint64_t bytes = coded ? receive_runs() : conversation_.payload_left();
  wire::expect(bytes > 0 && bytes <= bytes_left(), "a write has more bytes than its region");
  auto run = runs_.begin();
  const auto expand = [&run](std::span<std::byte> piece) {
    while (!piece.empty()) {
      piece = piece.subspan(run->expand_into(piece));
      if (run->bytes == 0) ++run;
    }
  };
  const auto receive = [this](std::span<std::byte> piece) { conversation_.receive_payload(piece); };
  const auto pass_frame = [&] {
    conversation_.skip_payload();
    done_ += bytes;
  };
  try {
    if (!refused_) store(bytes, coded ? ByteSource(expand) : ByteSource(receive));
  } catch (const Error& error) {
    if (wire::is_fatal(error.code())) throw;
    pass_frame();  // If the connection breaks here, the frame is tried again.
    refused_ = true;
    throw;
  }
  pass_frame();
}

uint64_t IncomingWrite::receive_runs() {
  bool are_whole = conversation_.payload_left() % sizeof(wire::ByteRun) == 0;
  runs_.resize(conversation_.payload_left() / sizeof(wire::ByteRun));
  conversation_.receive_payload(std::as_writable_bytes(std::span(runs_)));
  uint64_t bytes = 0;
  for (const wire::ByteRun& run : runs_) {
    are_whole &= run.bytes > 0;
    bytes += run.bytes;
  }
  wire::expect(are_whole && bytes <= std::min<uint64_t>(bytes_left(), wire::kMaxPayloadBytes),
               "a write's runs do not add up to its region");
  return bytes;
}

void IncomingWrite::store(uint64_t bytes, const ByteSource& source) {
  const Region& whole = call_.to;
  if (call_.weight) {
    workspace_.write_weight_part(whole, done_, bytes, source);
    return;
  }
  if (done_ == 0 && bytes < whole.bytes) workspace_.check(whole);
  workspace_.write_from({whole.buffer, whole.offset + done_, bytes}, source);
}

}  // namespace outboard
