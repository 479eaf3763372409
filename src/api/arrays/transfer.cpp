#include "api/arrays/transfer.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "api/arrays/operations.h"
#include "base/checked.h"
#include "base/thread_pool.h"
#include "runtime/border.h"
#include "tensor/convert.h"
#include "tensor/quantise.h"

namespace outboard::arrays {
namespace {

void require_numbers(Type type) {
  if (is_scalar_number(type)) return;
  fail(ErrorCode::unsupported, "an array cannot be made from {}", type_text(type));
}

// Of row `row`, where rows run along the last dimension and count through the others.
int64_t first_of_row(const Arrangement& from, int64_t row) {
  int64_t element = 0;
  for (auto axis = std::ssize(from.shape) - 2; axis >= 0; --axis) {
    element += row % from.shape[axis] * from.strides[axis];
    row /= from.shape[axis];
  }
  return element;
}

std::vector<std::byte> gathered(const Arrangement& from, const std::byte* data, uint64_t bytes) {
  const int64_t size = type_info(from.type).block_bytes;
  const int64_t columns = from.shape.back();
  const int64_t run = from.strides.back() == 1 ? columns : 1;
  std::vector<std::byte> dense(bytes);
  std::byte* to = dense.data();
  for (int64_t row = 0; to < dense.data() + bytes; ++row) {
    const std::byte* first = data + first_of_row(from, row) * size;
    for (int64_t column = 0; column < columns; column += run, to += run * size)
      std::memcpy(to, first + column * from.strides.back() * size, run * size);
  }
  return dense;
}

std::vector<std::byte> encoded(const Arrangement& from, const std::byte* data, const Cell& cell) {
  // Neighbouring rows often share cache lines of the source, which is transposed.
  constexpr int64_t kRowsPerTask = 16;
  constexpr uint64_t kBytesWorthThreads = 1 << 16;
  constexpr float kLargestHalf = 65504;
  const int64_t size = type_info(from.type).block_bytes;
  const int64_t columns = from.shape.back();
  const int64_t row_bytes = Layout::dense(cell.type, {columns, 1, 1, 1}).row_bytes();
  const auto rows = static_cast<int64_t>(cell.bytes) / row_bytes;
  std::vector<std::byte> blocks(cell.bytes);
  ThreadPool threads(cell.bytes < kBytesWorthThreads ? 1 : 0);
  std::vector<float> room(threads.threads() * columns);
  std::atomic<bool> fits = true;
  threads.for_each((rows + kRowsPerTask - 1) / kRowsPerTask, [&](int64_t task, int thread) {
    const auto values = std::span(room).subspan(thread * columns, columns);
    for (int64_t row = task * kRowsPerTask; row < std::min(rows, (task + 1) * kRowsPerTask);
         ++row) {
      decode_row(from.type, data + first_of_row(from, row) * size, from.strides.back() * size,
                 values);
      if (is_float(cell.type) ||
          std::ranges::all_of(values, [](float x) { return std::abs(x) <= kLargestHalf; })) {
        quantise_row(cell.type, values, &blocks[row * row_bytes]);
      } else {
        fits = false;
      }
    }
  });
  require(fits, "weights of {} must be finite, and at most {} in size", type_text(cell.type),
          kLargestHalf);
  return blocks;
}

void write_cell(const Array& array, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  array.queue->in_turn([&](Turn& turn) {
    std::unique_ptr<Lease> lease = array.is_weight ? turn.store().allocate_weight(bytes.size())
                                                   : turn.store().allocate(bytes.size());
    if (array.is_weight) {
      turn.workspace().write_weight(lease->region(), bytes);
    } else {
      turn.workspace().write(lease->region(), bytes);
    }
    turn.settle(*array.cell, std::move(lease));
    // Weights live long, so they should not share the fate of whatever is computed next.
    if (array.is_weight) turn.finish();
  });
}

Region stored(Turn& turn, const Array& array) {
  turn.evaluate({&array.cell, 1});
  return turn.region_of(*array.cell);
}

void read_cell(const Array& array, std::span<std::byte> bytes) {
  array.queue->in_turn([&](Turn& turn) {
    if (bytes.empty()) return;
    turn.workspace().read(stored(turn, array), bytes);
    turn.finish();
  });
}

const Memory& shared_memory(Turn& turn, const Array& array) {
  stored(turn, array);
  turn.store().lend(*array.cell->lease);
  return array.cell->lease->shared();
}

// Another array with the same view of a new cell.
Array twin_in(std::shared_ptr<Queue> queue, const Array& array) {
  queue->require_open();
  Array twin = array;
  twin.queue = std::move(queue);
  twin.cell = std::make_shared<Cell>();
  twin.cell->type = array.type();
  twin.cell->bytes = array.cell->bytes;
  return twin;
}

}  // namespace

Array upload(std::shared_ptr<Queue> queue, const Arrangement& arrangement, const std::byte* data) {
  require_numbers(arrangement.type);
  Array array = new_array(std::move(queue), arrangement.type, arrangement.shape);
  const uint64_t bytes = array.cell->bytes;
  require(data != nullptr || bytes == 0, "`data` is null");
  if (Array{.shape = arrangement.shape, .strides = arrangement.strides}.is_contiguous()) {
    write_cell(array, {data, bytes});
  } else {
    write_cell(array, gathered(arrangement, data, bytes));
  }
  return array;
}

Array upload_weights(std::shared_ptr<Queue> queue, const Arrangement& arrangement,
                     const std::byte* data, Type type) {
  Arrangement rows = arrangement;
  require(is_float(rows.type), "weights are made from floats, not {}", type_text(rows.type));
  if (!can_quantise(type))
    fail(ErrorCode::unsupported, "weights cannot be converted to {}", type_text(type));
  require(rows.shape.size() >= 2, "weights have the shape (..., K, N), not {}",
          shape_text(rows.shape));
  std::swap(rows.shape.end()[-1], rows.shape.end()[-2]);
  std::swap(rows.strides.end()[-1], rows.strides.end()[-2]);
  require(rows.shape.back() % type_info(type).block_elements == 0,
          "weights of {} have the shape (..., K, N) with K a multiple of {}, not {}",
          type_text(type), type_info(type).block_elements, shape_text(arrangement.shape));
  Array array = new_array(std::move(queue), type, rows.shape);
  array.is_weight = true;
  if (array.cell->bytes > 0) {
    require(data != nullptr, "`data` is null");
    write_cell(array, encoded(rows, data, *array.cell));
  }
  return swap_axes(std::move(array), -1, -2);
}

void download(const Array& array, std::span<std::byte> bytes) {
  require(!is_quantised(array.type()), "weights of {} must be cast to floats to be read",
          type_text(array.type()));
  const Array dense = contiguous(array);
  if (bytes.size() != dense.cell->bytes) {
    fail(ErrorCode::invalid_argument, "an array of {} with the shape {} has {} bytes, not {}",
         type_text(array.type()), shape_text(array.shape), dense.cell->bytes, bytes.size());
  }
  read_cell(dense, bytes);
}

void evaluate(std::span<const Array> arrays) {
  for (auto first = arrays.begin(); first != arrays.end(); ++first) {
    const auto shares_queue = [&](const Array& other) { return other.queue == first->queue; };
    if (std::any_of(arrays.begin(), first, shares_queue)) continue;
    std::vector<std::shared_ptr<Cell>> cells;
    for (const Array& array : arrays) {
      if (shares_queue(array)) cells.push_back(array.cell);
    }
    first->queue->in_turn([&](Turn& turn) {
      turn.evaluate(cells);
      if (first->queue->is_remote()) turn.workspace().fence();  // It sends what has been queued.
    });
  }
}

Array borrow(std::shared_ptr<Queue> queue, const Arrangement& arrangement, Memory memory) {
  require_numbers(arrangement.type);
  if (queue->is_remote())
    fail(ErrorCode::unsupported, "{} is a server, and cannot share memory", queue->name());
  Array array = new_array(std::move(queue), arrangement.type, arrangement.shape);
  if (array.cell->bytes == 0) return array;
  const int64_t size = type_info(arrangement.type).block_bytes;
  require(memory && reinterpret_cast<uintptr_t>(memory.get()) % size == 0,
          "the address is null, or misaligned for {}", type_text(arrangement.type));
  int64_t span = 1;
  bool steps_forward = true;
  for (int axis = 0; axis < array.rank(); ++axis) {
    if (array.shape[axis] == 1) continue;
    array.strides[axis] = arrangement.strides[axis];
    steps_forward &= array.strides[axis] > 0;
    span = checked_add(span, checked_multiply(array.strides[axis], array.shape[axis] - 1));
  }
  if (!steps_forward || span < array.elements()) {
    fail(ErrorCode::unsupported,
         "memory of shape {} with the strides {} repeats or runs backward: make it contiguous",
         shape_text(array.shape), shape_text(arrangement.strides));
  }
  array.cell->bytes = checked_multiply(span, size);
  array.queue->in_turn([&](Turn& turn) {
    turn.settle(*array.cell, turn.store().borrow(std::move(memory), array.cell->bytes));
  });
  return array;
}

std::byte* lend(const Array& array, std::optional<NativeStream> stream) {
  if (array.queue->is_remote() || is_quantised(array.type())) {
    fail(ErrorCode::unsupported, "an array of {} on {} has no address to share",
         type_text(array.type()), array.queue->name());
  }
  return array.queue->in_turn([&](Turn& turn) -> std::byte* {
    if (array.cell->bytes == 0) return nullptr;
    std::byte* address = shared_memory(turn, array).get();
    if (stream) turn.workspace().border().lead(*stream);
    return address;
  });
}

Array to_queue(const Array& array, std::shared_ptr<Queue> queue) {
  array.queue->require_open();
  if (queue == array.queue) return array;
  Array moved = twin_in(std::move(queue), array);
  // Sharing weights would keep them from being repacked.
  const bool shares = !array.is_weight && !array.queue->is_remote() &&
                      array.queue->name() == moved.queue->name() && array.cell->bytes > 0;
  if (!shares) {
    std::vector<std::byte> bytes(array.cell->bytes);
    read_cell(array, bytes);
    write_cell(moved, bytes);
    return moved;
  }
  Memory memory;
  const std::shared_ptr<Event> ready = array.queue->in_turn([&](Turn& turn) {
    memory = shared_memory(turn, array);
    // Only the first owner is held, or handing an array back and forth would build a chain.
    if (!array.cell->lease->is_borrowed()) memory = Memory(array.cell, memory.get());
    return turn.workspace().border().mark();
  });
  moved.queue->in_turn([&](Turn& turn) {
    turn.workspace().border().follow(*ready);
    turn.settle(*moved.cell, turn.store().borrow(memory, array.cell->bytes));
  });
  return moved;
}

}  // namespace outboard::arrays
