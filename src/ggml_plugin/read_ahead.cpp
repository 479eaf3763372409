#include "ggml_plugin/read_ahead.h"

#include <algorithm>

namespace outboard::plugin {
namespace {

// Bounds on what a wrong guess costs. Beside a larger read, a round trip hardly counts.
constexpr size_t kMaxPiecesAhead = 16;
constexpr uint64_t kMaxPieceBytes = 256 << 10;

bool same_region(const Region& a, const Region& b) {
  return a.buffer == b.buffer && a.offset == b.offset && a.bytes == b.bytes;
}

}  // namespace

void ReadAhead::ran(PlanId plan) {
  learnt_.erase(plan_);
  if (plan_ != 0 && reads_.size() > 1) learnt_[plan_] = reads_;
  if (learnt_.size() > kMaxPlans) learnt_.erase(learnt_.begin());  // The oldest plan's.
  plan_ = plan;
  reads_.clear();
  discard();
}

bool ReadAhead::read(Region from, std::span<std::byte> bytes, Workspace& workspace) {
  if (from.bytes > kMaxPieceBytes || reads_.size() == kMaxPiecesAhead) return false;
  const auto expected = learnt_.find(plan_);
  if (reads_.empty() && expected != learnt_.end() && same_region(expected->second.front(), from)) {
    fetch(expected->second, workspace);
  }
  reads_.push_back(from);
  const auto found = std::ranges::find_if(
      fetched_, [&](const Piece& piece) { return same_region(piece.region, from); });
  if (found == fetched_.end()) return false;
  std::ranges::copy(found->bytes, bytes.begin());
  return true;
}

void ReadAhead::fetch(std::span<const Region> regions, Workspace& workspace) {
  for (const Region& region : regions) {
    fetched_.push_back({region, std::vector<std::byte>(region.bytes)});
  }
  for (Piece& piece : fetched_) workspace.read(piece.region, piece.bytes);
  workspace.finish();
}

}  // namespace outboard::plugin
