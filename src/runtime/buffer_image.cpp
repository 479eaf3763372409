// The part of a buffer that accounts for its memory, and moves it to the host and back.
#include <set>

#include "runtime/buffer.h"

namespace outboard {

BufferImage Buffer::save(HostMemory& host) {
  BufferImage image{size_, reservation_.bytes()};
  for (const auto& entry : extents_) {
    const uint64_t offset = entry.first;
    const Extent& extent = entry.second;
    if (extent.is_named()) {
      image.pieces.push_back({offset, extent.weight->blob()});
      continue;
    }
    const auto produce = [&](const ByteSink& sink) {
      extent.weight ? extent.weight->download(stream_, sink)
                    : stream_.download(extent.memory.get(), extent.bytes, sink);
    };
    image.pieces.push_back(
        {offset, nullptr, host.keep(extent.bytes, produce), extent.weight != nullptr});
  }
  return image;
}

void Buffer::restore_names(const BufferImage& image) {
  for (const BufferImage::Piece& piece : image.pieces) {
    if (!piece.blob) continue;
    const std::shared_ptr<Weight> weight = store_.revive(piece.blob);
    add_extent(piece.offset, {weight->bytes(), weight});
    bound_.push_back(weight);
  }
}

void Buffer::restore_bytes(const BufferImage& image) {
  for (const BufferImage::Piece& piece : image.pieces) {
    if (piece.blob) continue;
    const uint64_t bytes = piece.bytes.size;
    const Memory memory = account_.pool().allocate(piece.offset, bytes);
    add_extent(piece.offset,
               piece.is_weight ? Extent{bytes, unnamed(bytes, memory)} : ordinary(bytes, memory));
    std::span rest = piece.bytes.span();
    stream_.upload(memory.get(), bytes, source_of(rest));
  }
  load_bound_weights();
}

uint64_t Buffer::reserved_bytes() const {
  uint64_t bytes = reservation_.bytes();
  std::set<const Allocation*> counted;
  for (const auto& [offset, extent] : extents_) {
    if (extent.weight && !extent.is_named()) bytes += extent.weight->reserved_bytes();
    if (extent.allocation && counted.insert(extent.allocation.get()).second)
      bytes += extent.allocation->while_split.bytes();
  }
  return bytes;
}

uint64_t Buffer::credit_bytes() const {
  if (imported_) return 0;
  return unnamed_bytes() - std::min(unnamed_bytes(), reservation_.bytes());
}

void Buffer::count_uses(WeightUses& uses) const {
  for (const auto& [offset, extent] : extents_) {
    if (extent.is_named()) ++uses[extent.weight.get()];
  }
}

}  // namespace outboard
