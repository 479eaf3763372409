#include "wire/transfer.h"

#include <algorithm>

namespace outboard::wire {
namespace {

std::span<const std::byte> take_chunk(std::span<const std::byte>& bytes) {
  const std::span chunk = bytes.first(std::min<size_t>(bytes.size(), kMaxPayloadBytes));
  bytes = bytes.subspan(chunk.size());
  return chunk;
}

}  // namespace

void send_plain(Channel& channel, std::span<const std::byte> bytes) {
  while (!bytes.empty()) channel.send(Data{Coding::plain}, take_chunk(bytes));
}

void send_coded(Channel& channel, std::span<const std::byte> bytes, std::vector<ByteRun>& scratch) {
  while (!bytes.empty()) {
    const std::span chunk = take_chunk(bytes);
    if (find_runs(chunk, scratch)) {
      channel.send(Data{Coding::runs}, std::as_bytes(std::span(scratch)));
    } else {
      channel.send(Data{Coding::plain}, chunk);
    }
  }
}

void TransferReader::read(std::span<std::byte> piece) {
  while (!piece.empty()) {
    advance();
    size_t done = 0;
    if (coding_ == Coding::runs) {
      done = run_.expand_into(piece);
    } else {
      done = std::min<size_t>(piece.size(), channel_.payload_left());
      channel_.receive_payload(piece.first(done));
    }
    piece = piece.subspan(done);
    left_ -= done;
  }
}

void TransferReader::skip_rest() {
  while (left_ > 0) {
    advance();
    if (coding_ == Coding::runs) {
      left_ -= run_.bytes;
      run_ = {};
    } else {
      left_ -= channel_.payload_left();
      channel_.skip_payload();
    }
  }
}

// Leaves at least one byte at hand, in `run_` or in a plain payload, and no more than `left_`.
void TransferReader::advance() {
  if (run_.bytes > 0) return;
  if (channel_.payload_left() == 0) {
    const Frame frame = channel_.receive();
    const auto* data = std::get_if<Data>(&frame.message);
    expect(data != nullptr && channel_.payload_left() > 0, "a write lacks {} of its bytes", left_);
    coding_ = data->coding;
  }
  if (coding_ == Coding::plain) {
    expect(channel_.payload_left() <= left_, "a write has more bytes than its region");
    return;
  }
  expect(coding_ == Coding::runs, "unknown coding {}", static_cast<int>(coding_));
  channel_.receive_payload(std::as_writable_bytes(std::span(&run_, 1)));
  const bool fits = run_.bytes < left_ || (run_.bytes == left_ && channel_.payload_left() == 0);
  expect(run_.bytes > 0 && fits, "a write's runs do not add up to its region");
}

}  // namespace outboard::wire
