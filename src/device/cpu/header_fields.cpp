#include "device/cpu/header_fields.h"

#include <algorithm>
#include <cstdlib>

namespace outboard::cpu {
namespace {

constexpr uint16_t kOne = 0x3c00;  // As f16.
constexpr int kTrials = 64;

}  // namespace

std::optional<HeaderFields> HeaderFields::find(const Description& format) {
  if (format.bytes > kMaxBytes || format.factors * format.spans > kMaxMultipliers) return {};
  HeaderFields fields(format);
  for (int factor = 0; factor < format.factors; ++factor) {
    if (!fields.find_factor(factor)) return {};
  }
  fields.find_bits();
  uint32_t noise = 1;
  for (int trial = 0; trial < kTrials; ++trial) {
    Header header{};
    for (int i = 0; i < format.bytes; ++i) {
      noise = noise * 1664525 + 1013904223;
      header[i] = static_cast<uint8_t>(noise >> 24);
    }
    if (!fields.describes(header)) return {};
  }
  return fields;
}

HeaderFields::Values HeaderFields::split(const uint8_t* header) const {
  Values values;
  Header unit;
  std::copy_n(header, format_.bytes, unit.begin());
  for (int factor = 0; factor < format_.factors; ++factor) {
    values.factors[factor] = load<uint16_t>(header + factor_at_[factor]);
    store(&unit[factor_at_[factor]], kOne);
  }
  const auto narrow = [](float whole) {
    return static_cast<int8_t>(whole >= -128 && whole < 128 ? whole : 0);
  };
  for (int span = 0; span < format_.spans; ++span) {
    const Affine affine =
        format_.has_multipliers ? format_.affine(unit.data(), span) : Affine{1, 1};
    values.multipliers[span] = narrow(affine.scale);
    if (format_.factors == 2) values.multipliers[format_.spans + span] = narrow(affine.offset);
  }
  return values;
}

void HeaderFields::join(const Values& values, uint8_t* header) const {
  std::fill_n(header, format_.bytes, 0);
  for (int factor = 0; factor < format_.factors; ++factor) {
    store(header + factor_at_[factor], values.factors[factor]);
  }
  for (const Bit& bit : bits_) {
    const int change = values.multipliers[bit.multiplier] - blank_.multipliers[bit.multiplier];
    // A weight of -128 is the top bit of a signed byte; other negative ones count downward.
    const int digits = bit.weight < 0 && bit.weight != INT8_MIN ? -change : change;
    write_bits(header, bit.position, 1, (digits & std::abs(bit.weight)) != 0 ? 1 : 0);
  }
}

float HeaderFields::value(const Header& header, int factor, int span) const {
  const Affine affine = format_.affine(header.data(), span);
  return factor == 0 ? affine.scale : affine.offset;
}

// A factor is the pair of bytes whose sign bit negates every span's value.
bool HeaderFields::find_factor(int factor) {
  Header header;
  header.fill(0x35);
  for (int at = 0; at + 2 <= format_.bytes; at += 2) {
    Header flipped = header;
    flipped[at + 1] ^= 0x80;
    bool negates = true;
    for (int span = 0; span < format_.spans; ++span) {
      negates = negates && value(flipped, factor, span) == -value(header, factor, span);
    }
    factor_at_[factor] = at;
    if (negates) return true;
  }
  return false;
}

void HeaderFields::find_bits() {
  blank_ = split(Header{}.data());
  for (int position = 0; position < 8 * format_.bytes; ++position) {
    Header header{};
    write_bits(header.data(), position, 1, 1);
    const Values values = split(header.data());
    for (int i = 0; i < format_.factors * format_.spans; ++i) {
      const int weight = values.multipliers[i] - blank_.multipliers[i];
      if (weight != 0) bits_.push_back({position, i, weight});
    }
  }
}

bool HeaderFields::describes(const Header& header) const {
  const Values values = split(header.data());
  for (int i = 0; i < format_.factors * format_.spans; ++i) {
    const int factor = i / format_.spans;
    const float product =
        f16_to_float(values.factors[factor]) * static_cast<float>(values.multipliers[i]);
    if (!std::isnan(product) && product != value(header, factor, i % format_.spans)) return false;
  }
  Header restored{};
  join(values, restored.data());
  return restored == header;
}

}  // namespace outboard::cpu
