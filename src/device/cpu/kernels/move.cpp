// Operations that move elements, and at most change their type.
#include <atomic>
#include <cstring>

#include "device/cpu/kernels/kernel.h"
#include "device/cpu/kernels/row_access.h"

namespace outboard::cpu {
namespace {

template <typename T>
void move_strided(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                  int64_t count) {
  for (int64_t i = 0; i < count; ++i) store(to + i * to_stride, load<T>(from + i * from_stride));
}

// Moves pieces between rows of the same type, bit for bit, or of two that convert.
class RowMover {
 public:
  RowMover(const Machine& machine, const Layout& from, const Layout& to)
      : source_(machine, from),
        destination_(machine, to),
        same_type_(from.type == to.type ? &type_info(to.type) : nullptr),
        from_stride_(from.strides[0]),
        to_stride_(to.strides[0]) {}

  void move(std::byte* from, std::byte* to, Piece piece) const {
    if (same_type_ != nullptr) {
      move_blocks(source_.address(from, piece.first), destination_.address(to, piece.first),
                  piece.count / same_type_->block_elements);
      return;
    }
    PieceBuffer buffer;
    destination_.write(source_.read(from, piece, destination_.place(to, piece, buffer.data())), to,
                       piece);
  }

 private:
  void move_blocks(const std::byte* from, std::byte* to, int64_t count) const {
    const int64_t size = same_type_->block_bytes;
    if (source_.is_dense() && destination_.is_dense()) {
      std::memmove(to, from, count * size);
    } else if (size == sizeof(uint32_t)) {
      move_strided<uint32_t>(from, from_stride_, to, to_stride_, count);
    } else if (size == sizeof(uint16_t)) {
      move_strided<uint16_t>(from, from_stride_, to, to_stride_, count);
    } else {
      for (int64_t i = 0; i < count; ++i)
        std::memmove(to + i * to_stride_, from + i * from_stride_, size);
    }
  }

  RowAccess source_;
  RowAccess destination_;
  const TypeInfo* same_type_;
  int64_t from_stride_;
  int64_t to_stride_;
};

// The two have rows of the same length.
class Copy final : public Kernel {
 public:
  Copy(const Machine& machine, const Tensor& from, const Tensor& to)
      : machine_(machine), from_(from), to_(to), mover_(machine, from, to) {}

  bool run(std::byte* /*work*/) const override {
    for_each_row_piece(machine_, to_, [&](int64_t row, Piece piece) {
      mover_.move(from_.row(row), to_.row(row), piece);
    });
    return true;
  }

 private:
  Machine machine_;
  Tensor from_;
  Tensor to_;
  RowMover mover_;
};

class IndexedRows final : public Kernel {
 public:
  IndexedRows(const Machine& machine, const Call& call)
      : machine_(machine), call_(call), mover_(machine, call.inputs[0], call.output) {}

  bool run(std::byte* /*work*/) const override {
    const bool gathers = call_.op == Op::get_rows;
    const Tensor& rows = gathers ? call_.output : call_.inputs[0];
    const Tensor& table = gathers ? call_.inputs[0] : call_.output;
    const Tensor& ids = call_.inputs[1];
    std::atomic<bool> in_range = true;
    for_each_row_piece(machine_, rows, [&](int64_t index, Piece piece) {
      const RowIndex at = row_index(rows, index);
      const int64_t id =
          load_index(ids.type, wrapped_row(ids, {at.i2, at.i3, 0}) + at.i1 * ids.strides[0]);
      std::byte* row = row_at(rows, at);
      if (id < 0 || id >= table.shape[1]) {
        in_range = false;
        if (gathers) clear(row, piece);
      } else if (gathers) {
        mover_.move(table.row(id, at.i2, at.i3), row, piece);
      } else {
        mover_.move(row, table.row(id, at.i2, at.i3), piece);
      }
    });
    return in_range;
  }

 private:
  void clear(std::byte* row, Piece piece) const {
    const int size = type_info(call_.output.type).block_bytes;
    for (int64_t i = piece.first; i < piece.first + piece.count; ++i) {
      std::memset(row + i * call_.output.strides[0], 0, size);
    }
  }

  Machine machine_;
  const Call& call_;
  RowMover mover_;
};

bool reshape(Tensor& tensor, const Shape& shape) {
  if (!tensor.is_dense() || shape[0] % type_info(tensor.type).block_elements != 0) return false;
  tensor = {Layout::dense(tensor.type, shape), tensor.data};
  return true;
}

}  // namespace

std::unique_ptr<Kernel> make_copy(const Machine& machine, const Call& call) {
  Tensor from = call.inputs[0];
  Tensor to = call.output;
  if (from.is_dense() && to.is_dense()) reshape(from, {from.elements(), 1, 1, 1});
  if (from.columns() != to.columns() && !reshape(to, from.shape) && !reshape(from, to.shape)) {
    return nullptr;
  }
  return std::make_unique<Copy>(machine, from, to);
}

std::unique_ptr<Kernel> make_indexed_rows(const Machine& machine, const Call& call) {
  return std::make_unique<IndexedRows>(machine, call);
}

}  // namespace outboard::cpu
