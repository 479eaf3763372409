#include "wire/logit_codec.h"

#include <algorithm>

#include "tensor/float16.h"

namespace outboard::wire {
namespace {

using Kind = LogitPrecision::Kind;

// The floor, then the values that were kept.
constexpr size_t top_bytes(size_t keep) { return sizeof(float) + keep * sizeof(KeptLogit); }
static_assert(sizeof(KeptLogit) == 8 && top_bytes(LogitPrecision::kMaxKeep) <= kMaxPayloadBytes);

void decode_top(std::span<const std::byte> payload, std::span<std::byte> row) {
  const auto floor = load<float>(payload.data());
  fill_row(floor, row);
  uint64_t next_index = 0;
  for (size_t at = sizeof floor; at < payload.size(); at += sizeof(KeptLogit)) {
    const auto [index, value] = load<KeptLogit>(&payload[at]);
    expect(index >= next_index && index < row.size() / sizeof(float) && value > floor,
           "it sent a row's largest logits out of order, outside the row or beneath the rest");
    store(&row[index * sizeof(float)], value);
    next_index = index + 1;
  }
}

}  // namespace

void check_logit_rows(const LogitRows& rows, uint64_t bytes) {
  require(rows.precision.is_valid(), "logits cannot be read with precision {}, keeping {}",
          static_cast<int>(rows.precision.kind), rows.precision.keep);
  require(rows.length > 0 && bytes % rows.bytes() == 0, "{} bytes are not whole rows of {} logits",
          bytes, rows.length);
}

void LogitEncoder::start(const LogitRows& rows) {
  rows_ = rows;
  partial_row_.clear();
}

bool LogitEncoder::shrinks() const {
  if (rows_.precision.is_exact() || rows_.bytes() / 2 > kMaxPayloadBytes) return false;
  return rows_.precision.kind == Kind::f16 || top_bytes(rows_.precision.keep) < rows_.bytes();
}

void LogitEncoder::encode(std::span<const std::byte> piece, const Sink& sink) {
  if (!shrinks()) {
    sink(Coding::plain, piece);
    return;
  }
  while (!piece.empty()) {
    const std::span part =
        piece.first(std::min<uint64_t>(piece.size(), rows_.bytes() - partial_row_.size()));
    piece = piece.subspan(part.size());
    if (part.size() == rows_.bytes()) {
      encode_row(part, sink);
      continue;
    }
    partial_row_.insert(partial_row_.end(), part.begin(), part.end());
    if (partial_row_.size() < rows_.bytes()) return;
    encode_row(partial_row_, sink);
    partial_row_.clear();
  }
}

void LogitEncoder::encode_row(std::span<const std::byte> row, const Sink& sink) {
  Coding coding = Coding::plain;
  if (rows_.precision.kind == Kind::f16) {
    payload_.resize(row.size() / 2);
    if (narrow_row(row, payload_)) coding = Coding::halves;
  } else if (selector_.select(row, rows_.precision.keep)) {
    payload_.resize(top_bytes(rows_.precision.keep));
    store(payload_.data(), selector_.floor());
    std::ranges::copy(std::as_bytes(selector_.kept()), &payload_[sizeof(float)]);
    coding = Coding::top;
  }
  sink(coding, coding == Coding::plain ? row : payload_);
}

void decode_logit_row(LogitPrecision precision, Coding coding, std::span<const std::byte> payload,
                      std::span<std::byte> row) {
  const bool halves = precision.kind == Kind::f16 && coding == Coding::halves;
  const bool top = precision.kind == Kind::top && coding == Coding::top;
  expect(halves || top, "it sent data in coding {}, which was not asked for",
         static_cast<int>(coding));
  expect(payload.size() == (halves ? row.size() / 2 : top_bytes(precision.keep)),
         "it sent a row of logits in {} bytes", payload.size());
  if (halves) {
    widen_row(payload, row);
  } else {
    decode_top(payload, row);
  }
}

}  // namespace outboard::wire
