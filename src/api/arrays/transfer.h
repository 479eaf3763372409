// How elements get into a queue, and out of it.
#pragma once

#include "api/arrays/array.h"

namespace outboard::arrays {

/// How a caller's elements lie around the address of the first. Strides are in elements.
struct Arrangement {
  Type type;
  Dims shape;
  Dims strides;
};

Array upload(std::shared_ptr<Queue> queue, const Arrangement& arrangement, const std::byte* data);
/// For the right side of matmul: [..., K, N] is stored as N rows of K, converted to `type`.
Array upload_weights(std::shared_ptr<Queue> queue, const Arrangement& arrangement,
                     const std::byte* data, Type type);
/// Waits. `bytes` get the elements in row order.
void download(const Array& array, std::span<std::byte> bytes);

/// Queues the work that these arrays still need, and does not wait.
void evaluate(std::span<const Array> arrays);

/// An array over memory that is on the queue's device already.
Array borrow(std::shared_ptr<Queue> queue, const Arrangement& arrangement, Memory memory);
/// The address of the first element, valid while the cell lives. `stream` waits for the elements.
std::byte* lend(const Array& array, std::optional<NativeStream> stream);

/// The same elements in another queue. Two on one local device share them.
Array to_queue(const Array& array, std::shared_ptr<Queue> queue);

}  // namespace outboard::arrays
