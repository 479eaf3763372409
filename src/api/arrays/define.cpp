#include "api/arrays/define.h"

#include <algorithm>

#include "graph/validate.h"

namespace outboard::arrays {
namespace {

// A longer chain of pending cells runs, which bounds recursion.
constexpr int kMaxDepth = 256;
// So does one that is longer than a kernel, if it may be keeping this much new memory alive.
constexpr int kFusedDepth = 8;
constexpr uint64_t kMaxPinnedBytes = 16 << 20;
constexpr int64_t kMaxPieces = 4096;

constexpr int kResult = kMaxOperands;
using Operands = std::array<const Array*, kMaxOperands + 1>;
using PerOperand = std::array<int64_t, kMaxOperands + 1>;

/// One of the dimensions that broadcast.
struct Axis {
  int64_t extent;
  PerOperand strides{};  ///< 0 where an operand has no more than one element along it.
};

// The fastest first.
std::vector<Axis> shared_axes(const Operands& operands, int own_dimensions) {
  std::vector<Axis> axes;
  for (int back = own_dimensions + 1; back <= operands[kResult]->rank(); ++back) {
    Axis& axis = axes.emplace_back(Axis{operands[kResult]->extent(-back)});
    for (size_t i = 0; i < operands.size(); ++i) {
      const Array* array = operands[i];
      if (array != nullptr && back <= array->rank() && array->extent(-back) > 1)
        axis.strides[i] = array->strides[array->rank() - back];
    }
  }
  return axes;
}

std::vector<Axis> joined(const std::vector<Axis>& axes) {
  std::vector<Axis> result;
  const auto continues = [](const Axis& fast, const Axis& slow) {
    return slow.extent <= kMaxExtent / fast.extent &&
           std::ranges::equal(fast.strides, slow.strides, [&](int64_t step, int64_t next) {
             return step * fast.extent == next;
           });
  };
  for (const Axis& axis : axes) {
    if (axis.extent == 1) continue;
    if (!result.empty() && continues(result.back(), axis)) {
      result.back().extent *= axis.extent;
    } else {
      result.push_back(axis);
    }
  }
  return result;
}

// Takes the axes that no node can have out of `axes`. Each index along them becomes a piece.
std::vector<Axis> split_off_loops(std::vector<Axis>& axes, const Definition& definition) {
  const size_t room = kRank - definition.own_dimensions;
  const auto is_refused = [&](const Axis& axis) {
    for (int i = 0; i < kMaxOperands; ++i) {
      if ((definition.rigid_inputs >> i & 1) != 0 && axis.strides[i] == 0) return axis.extent > 1;
    }
    return false;
  };
  if (definition.always_join || axes.size() > room) axes = joined(axes);
  std::vector<Axis> loops;
  std::ranges::copy_if(axes, std::back_inserter(loops), is_refused);
  std::erase_if(axes, is_refused);
  while (axes.size() > room) {
    const auto shortest = std::ranges::min_element(axes, {}, &Axis::extent);
    loops.push_back(*shortest);
    axes.erase(shortest);
  }
  return loops;
}

View view_of(const Array& array, int operand, int own_dimensions, const std::vector<Axis>& axes,
             int64_t first_element) {
  const TypeInfo& info = type_info(array.type());
  const auto bytes = [&](int64_t count) { return count / info.block_elements * info.block_bytes; };
  View view{static_cast<uint64_t>(bytes(first_element)), {array.type()}};
  int64_t following = 1;
  for (int i = 0; i < kRank; ++i) {
    int64_t extent = 1;
    int64_t stride = 0;
    if (i < own_dimensions) {
      extent = array.extent(-1 - i);
      stride = array.strides[array.rank() - 1 - i];
    } else if (i - own_dimensions < std::ssize(axes)) {
      stride = axes[i - own_dimensions].strides[operand];
      if (stride != 0) extent = axes[i - own_dimensions].extent;
    }
    if (extent == 1) stride = following;
    following = std::max(following, stride * extent);
    view.layout.shape[i] = extent;
    view.layout.strides[i] = i == 0 && stride == 1 ? info.block_bytes : bytes(stride);
  }
  return view;
}

std::vector<Piece> pieces_of(const Operands& operands, const Definition& definition) {
  std::vector<Axis> axes = shared_axes(operands, definition.own_dimensions);
  const std::vector<Axis> loops = split_off_loops(axes, definition);
  int64_t count = 1;
  for (const Axis& loop : loops) count *= loop.extent;
  if (count > kMaxPieces) {
    fail(ErrorCode::unsupported,
         "{}: too many dimensions of the shape {} are broadcast or transposed in different ways",
         definition.name, shape_text(operands[kResult]->shape));
  }
  std::vector<Piece> pieces(count);
  for (int64_t index = 0; index < count; ++index) {
    for (int operand = 0; operand <= kResult; ++operand) {
      if (operands[operand] == nullptr) continue;
      int64_t first = 0;
      int64_t rest = index;
      for (const Axis& loop : loops) {
        first += rest % loop.extent * loop.strides[operand];
        rest /= loop.extent;
      }
      (operand == kResult ? pieces[index].output : pieces[index].inputs[operand]) =
          view_of(*operands[operand], operand, definition.own_dimensions, axes, first);
    }
  }
  return pieces;
}

// So that the call that is at fault fails, and not a later one that needs its result.
void check_limits(const Recipe& recipe, const Array& result, std::string_view name) {
  const Piece& piece = recipe.pieces.front();
  Signature signature{recipe.op, recipe.parameters, {}, &piece.output.layout};
  for (int i = 0; i < kMaxOperands; ++i) {
    if (recipe.inputs[i]) signature.inputs[i] = &piece.inputs[i].layout;
  }
  try {
    validate(signature);
  } catch (const Error& error) {
    fail(error.code(), "{}, with a result of shape {}: {}", name, shape_text(result.shape),
         error.what());
  }
}

}  // namespace

void define(const Array& result, const Definition& definition,
            std::initializer_list<const Array*> inputs) {
  if (result.cell->bytes == 0) return;
  Operands operands{};
  std::ranges::copy(inputs, operands.begin());
  operands[kResult] = &result;
  auto recipe = std::make_unique<Recipe>(Recipe{definition.op,
                                                definition.parameters,
                                                definition.widening,
                                                {},
                                                pieces_of(operands, definition)});
  int depth = 0;
  const uint64_t now = result.queue->stored_bytes();
  uint64_t began_at = now;
  for (int i = 0; i < kMaxOperands; ++i) {
    if (operands[i] == nullptr) continue;
    recipe->inputs[i] = operands[i]->cell;
    depth = std::max<int>(depth, operands[i]->cell->depth);
    if (operands[i]->cell->depth > 0 && !operands[i]->cell->scalar)
      began_at = std::min(began_at, operands[i]->cell->began_at);
  }
  check_limits(*recipe, result, definition.name);
  if (depth >= (now - began_at > kMaxPinnedBytes ? kFusedDepth : kMaxDepth)) {
    std::vector<std::shared_ptr<Cell>> pending;
    std::ranges::copy_if(recipe->inputs, std::back_inserter(pending),
                         [](const auto& cell) { return cell && !cell->scalar; });
    result.queue->in_turn([&](Turn& turn) { turn.evaluate(pending); });
    depth = 0;
    began_at = result.queue->stored_bytes();
  }
  result.cell->began_at = began_at;
  result.cell->depth = depth + 1;
  result.cell->recipe = std::move(recipe);
}

void require_one_queue(std::string_view name, std::initializer_list<const Array*> arrays) {
  const Queue* first = (*arrays.begin())->queue.get();
  for (const Array* array : arrays) {
    if (array == nullptr || array->queue.get() == first) continue;
    fail(ErrorCode::invalid_argument,
         "{}: the arrays are in different queues (on {} and {}): bring one to the other's", name,
         first->name(), array->queue->name());
  }
}

}  // namespace outboard::arrays
