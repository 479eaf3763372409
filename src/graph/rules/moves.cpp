
#include "graph/rules/rules.h"

namespace outboard::rules {
namespace {

void require_ids(const Layout& ids) {
  require_type(ids.type == Type::i32 || ids.type == Type::i64, "row ids", ids);
  require(ids.shape[3] == 1, "row ids have at most three dimensions");
}

}  // namespace

Shape copy(const Signature& signature) {
  const Layout& from = *signature.inputs[0];
  if (signature.output == nullptr) return from.shape;
  const Layout& to = *signature.output;
  require_shapes(from.elements() == to.elements(), "element counts differ", from, to);
  const bool converts = (is_real(from.type) && type_info(to.type).encodable) ||
                        (is_scalar_number(from.type) && is_scalar_number(to.type));
  require_shapes(from.type == to.type || converts, "no conversion between the types", from, to);
  return to.shape;
}

Shape get_rows(const Signature& signature) {
  const Layout& table = *signature.inputs[0];
  const Layout& ids = *signature.inputs[1];
  require_ids(ids);
  require_type(is_real(table.type) || table.type == Type::i32, "the table", table);
  require_shapes(ids.shape[1] == table.shape[2] && ids.shape[2] == table.shape[3],
                 "table and ids differ in their batches", table, ids);
  if (const Layout* rows = signature.output) {
    require_type(is_real(table.type) ? is_float(rows->type) : rows->type == Type::i32, "the result",
                 *rows);
  }
  return {table.shape[0], ids.shape[0], ids.shape[1], ids.shape[2]};
}

Shape set_rows(const Signature& signature) {
  require(signature.output != nullptr, "it needs a table to write to");
  const Layout& rows = *signature.inputs[0];
  const Layout& ids = *signature.inputs[1];
  const Layout& table = *signature.output;
  require_ids(ids);
  require_type(is_float(rows.type), "the rows", rows);
  require_type(type_info(table.type).encodable, "the table", table);
  require_shapes(rows.shape[0] == table.shape[0] && rows.shape[2] == table.shape[2] &&
                     rows.shape[3] == table.shape[3] && (rows.empty() || !table.empty()),
                 "rows do not fit the table", rows, table);
  require_shapes(ids.shape[0] == rows.shape[1] && divides(ids.shape[1], rows.shape[2]) &&
                     divides(ids.shape[2], rows.shape[3]),
                 "each row needs an id", rows, ids);
  return table.shape;
}

Shape pad(const Signature& signature) {
  const Layout& x = *signature.inputs[0];
  require_type(!is_quantised(x.type), "an input", x);
  if (signature.output != nullptr && signature.output->type != x.type) float_input(signature, 0);
  require(!x.empty(), "there is nothing to pad");
  const auto [axes, border] = signature.parameters.as<PadParameters>();
  require_known(border, Border::symmetric, "border");
  Shape shape{};
  for (int axis = 0; axis < kRank; ++axis)
    shape[axis] = padded_extent(x.shape[axis], axes[axis].before, axes[axis].after);
  return shape;
}

Shape fill(const Signature& signature) { return float_result(signature).shape; }

Shape add_rows(const Signature& signature) {
  const Layout& x = float_input(signature, 0);
  const Layout& table = float_input(signature, 1);
  const Layout& ids = *signature.inputs[2];
  require_expert_ids(ids, x);
  require_shapes(ids.shape[0] == x.shape[1], "each row needs an id", x, ids);
  require_shapes(table.shape[0] == x.shape[0] && table.rows() == table.shape[1] && !table.empty(),
                 "rows do not fit the table", x, table);
  return x.shape;
}

}  // namespace outboard::rules
