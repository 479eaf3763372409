#include "client/held_weights.h"

#include <algorithm>
#include <utility>

namespace outboard {

HeldWeights::HeldWeights(std::vector<WeightName> names)
    : names_(std::move(names)), sizes_(names_.size()) {
  std::ranges::sort(names_);
  std::ranges::transform(names_, sizes_.begin(), &WeightName::bytes);
  std::ranges::sort(sizes_);
}

std::optional<Digest> HeldWeights::find(std::span<const std::byte> bytes) {
  if (!std::ranges::binary_search(sizes_, bytes.size())) return {};
  if (!threads_) threads_.emplace();
  const WeightName name{digest_of(bytes, &*threads_), bytes.size()};
  if (!std::ranges::binary_search(names_, name)) return {};
  return name.digest;
}

}  // namespace outboard
