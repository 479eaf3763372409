// Operations check their operands at once, and compute nothing. docs/library.md has their rules.
#pragma once

#include "api/arrays/array.h"

namespace outboard::arrays {

Array scalar(std::shared_ptr<Queue> queue, float value);
Array full(std::shared_ptr<Queue> queue, Type type, Dims shape, float value);

Array cast(const Array& x, Type type);
/// A contiguous array with memory of its own. Quantised weights become f32.
Array copy(const Array& x);
/// `x` itself if it is contiguous already, and not quantised.
Array contiguous(const Array& x);
/// One extent may be -1.
Array reshape(const Array& x, Dims shape);

/// `x` if it holds floats, and quantised weights as f32. Throws for integers.
Array as_floats(const Array& x, std::string_view operation);
/// Of arithmetic on two arrays of floats.
Type common_type(const Array& first, const Array& second);

Array unary(Function function, const Array& x, std::string_view name);
/// The result has `type`, or else the common type.
Array binary(Op op, const Array& left, const Array& right, std::optional<Type> type = {});

enum class Summary : uint8_t { sum, mean, max, min, argmax, argmin };

/// Over all axes if none are given.
Array reduce(Summary summary, const Array& x, std::optional<std::span<const int64_t>> axes,
             bool keep_dimensions);
Array softmax(const Array& x, int64_t axis);
/// `op` is layer_norm or rms_norm. The weight and the bias may be null.
Array normalise(Op op, const Array& x, const Array* weight, const Array* bias, float epsilon);

Array matmul(const Array& left, const Array& right);

struct AttentionOptions {
  const Array* mask = nullptr;
  std::optional<float> scale;
  bool causal = false;
  int64_t past = 0;
};

Array attention(const Array& query, const Array& key, const Array& value,
                const AttentionOptions& options);

}  // namespace outboard::arrays
