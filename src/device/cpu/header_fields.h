// A block's header as the packed layout keeps it: f16 factors, and small integers that multiply
// them. Formats describe their headers only through affine(), which is too slow to call for each
// span of a product, so the fields are found once by watching how it answers to each bit.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "tensor/blocks/block.h"

namespace outboard::cpu {

class HeaderFields {
 public:
  static constexpr int kMaxBytes = 64;
  static constexpr int kMaxMultipliers = 64;

  struct Description {
    Affine (*affine)(const uint8_t* header, int span);
    int bytes;
    int spans;
    int factors;  ///< 1, or 2 with offsets.
    bool has_multipliers;
  };

  /// The scale of a span is factors[0] * multipliers[span], and its offset is
  /// factors[1] * multipliers[spans + span].
  struct Values {
    std::array<uint16_t, 2> factors{};
    std::array<int8_t, kMaxMultipliers> multipliers{};
  };

  /// Empty if the format's headers are not of this kind, or could not be restored from the fields.
  static std::optional<HeaderFields> find(const Description& format);

  Values split(const uint8_t* header) const;
  void join(const Values& values, uint8_t* header) const;

 private:
  using Header = std::array<uint8_t, kMaxBytes>;

  /// Setting this bit of the header adds `weight` to a multiplier.
  struct Bit {
    int position;
    int multiplier;
    int weight;
  };

  explicit HeaderFields(const Description& format) : format_(format) {}
  float value(const Header& header, int factor, int span) const;
  bool find_factor(int factor);
  void find_bits();
  bool describes(const Header& header) const;

  Description format_;
  std::array<int, 2> factor_at_{};
  Values blank_;  // Of a header without any bit set.
  std::vector<Bit> bits_;
};

}  // namespace outboard::cpu
