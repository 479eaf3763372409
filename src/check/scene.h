#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "check/random.h"
#include "check/trial.h"
#include "graph/builder.h"

namespace outboard::check {

/// How a tensor lies in memory.
enum class Form : uint8_t {
  dense,
  misaligned,  ///< Dense, but aligned only as its type demands.
  padded,      ///< Misaligned, with an odd gap after each row.
  strided,     ///< A gap after each element. Quantised rows are padded instead.
  transposed,  ///< Dimension 1 runs fastest. Quantised rows are padded instead.
  permuted,    ///< Dimensions 1 and 2 change places, as in heads cut from a projection.
  cache,       ///< Permuted, with unused cells after each stream: a view of llama.cpp's KV cache.
};

inline constexpr std::array kForms = {Form::dense,   Form::misaligned, Form::padded,
                                      Form::strided, Form::transposed, Form::permuted};

std::string_view name_of(Form form);
inline std::string_view name_of(Type type) { return type_info(type).name; }

/// Leaves out trailing ones.
constexpr Shape dims(int64_t n0, int64_t n1 = 1, int64_t n2 = 1, int64_t n3 = 1) {
  return {n0, n1, n2, n3};
}

/// The value at a column of a row; rows are counted through dimensions 1 to 3.
using Contents = std::function<double(int64_t column, int64_t row)>;

/// Builds a trial: a graph builder that also lays out and fills memory. Each tensor has dirty
/// guard bytes on both sides, and dirty gaps.
class Scene : public GraphBuilder {
 public:
  explicit Scene(uint64_t seed) : random_(seed) {}

  Random& random() { return random_; }

  /// Left dirty.
  ValueId output(Type type, const Shape& shape, Form form = Form::dense);
  /// Random values of about this size; quantised ones use every code and scale.
  ValueId input(Type type, const Shape& shape, Form form = Form::dense, float amplitude = 1);
  /// Of an integer or encodable type.
  ValueId input(Type type, const Shape& shape, Form form, const Contents& contents);
  ValueId positive(Type type, const Shape& shape, Form form = Form::dense);
  ValueId ids(Type type, const Shape& shape, std::span<const int64_t> values,
              Form form = Form::dense);
  /// Like `input`, but bound with write_weight.
  ValueId weight(Type type, const Shape& shape, float amplitude = 1, Form form = Form::dense);
  /// A weight whose products are about as large as their inputs.
  ValueId matrix(Type type, int64_t columns, int64_t rows);

  /// Like `apply`, with the result in a new output.
  ValueId store(Op op, std::initializer_list<ValueId> inputs, const Parameters& parameters = {},
                Type type = Type::f32, Form form = Form::dense);

  /// Raises the tolerance to this, if it is lower.
  void allow(double tolerance);
  void set_least_scale(double scale) { trial_.least_scale = scale; }
  void expect_index_fault() { trial_.index_fault = true; }

  /// Leaves the scene empty.
  Trial finish_trial();

 private:
  struct Placed {
    ValueId id;
    Layout layout;
    std::byte* data;  // Valid until the next tensor is placed.
  };
  Placed place(Type type, const Shape& shape, Form form);

  Random random_;
  Trial trial_;
};

}  // namespace outboard::check
