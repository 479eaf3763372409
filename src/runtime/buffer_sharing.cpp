// The part of a buffer that imports and exports its memory.
#include <utility>

#include "runtime/buffer.h"

namespace outboard {

Buffer::Buffer(WeightStore& store, Stream& stream, Account& account, uint64_t start, uint64_t bytes,
               Memory memory)
    : Buffer(store, stream, start + bytes, Reservation(account)) {
  start_ = start;
  imported_ = true;
  add_extent(start, ordinary(bytes, std::move(memory)));
}

Buffer::~Buffer() {
  if (const std::shared_ptr<Loan> loan = loan_.lock()) loan->reservation = std::move(reservation_);
}

Memory Buffer::lend(uint64_t offset) {
  std::byte* first = for_writing(start_, size_ - start_);
  std::shared_ptr<Loan> loan = loan_.lock();
  if (!loan) {
    loan = std::make_shared<Loan>(Loan{extents_.at(start_).memory, Reservation(account_)});
    loan_ = loan;
  }
  return {std::move(loan), first + (offset - start_)};
}

}  // namespace outboard
