
#include "graph/rules/rules.h"

namespace outboard::rules {
namespace {

// Inputs 0 to 3, which all recurrences have, give the sizes that the others are held to.
class Sizes {
 public:
  explicit Sizes(const Signature& signature)
      : signature_(signature),
        keys_(signature.inputs[1]->shape),
        values_(signature.inputs[3]->shape) {
    require(keys_[0] > 0 && keys_[0] <= kMaxStateColumns, "keys have 1 to {} elements, not {}",
            kMaxStateColumns, keys_[0]);
    require(!signature.inputs[3]->empty(), "there are no values");
    require(values_[0] * values_[1] * values_[3] <= kMaxExtent, "the states have too many rows");
    expect(3, "v", values_);
  }

  int64_t d() const { return keys_[0]; }
  int64_t e() const { return values_[0]; }
  int64_t heads() const { return values_[1]; }
  int64_t sequences() const { return values_[3]; }
  Shape of_each_token(int64_t columns) const { return {columns, heads(), values_[2], sequences()}; }
  /// For an input that has one column for all of a key, or one for each element.
  int64_t one_or_d(int index) const { return signature_.inputs[index]->columns() == 1 ? 1 : d(); }

  void expect(int index, const char* role, const Shape& shape, Type type = Type::f32) const {
    const Layout& input = *signature_.inputs[index];
    require_type(input.type == type, role, input);
    if (input.shape == shape && input.has_dense_rows()) return;
    fail(ErrorCode::invalid_argument, "{} must be {} with dense rows, and is {}", role,
         to_string(shape), to_string(input));
  }

  void expect_keys(bool may_share) const {
    const int64_t key_heads = may_share && divides(keys_[1], heads()) ? keys_[1] : heads();
    expect(1, "q", {d(), key_heads, values_[2], sequences()});
    expect(2, "k", {d(), key_heads, values_[2], sequences()});
  }

  Shape result() const {
    const int64_t snapshots = signature_.parameters.as<RecurrenceParameters>().snapshots;
    require(snapshots > 0, "it cannot give {} states", snapshots);
    require_f32_result(signature_);
    require(signature_.output == nullptr || signature_.output->is_dense(),
            "the result must be dense");
    return {e() * heads(), checked_multiply(values_[2] + snapshots * d(), sequences()), 1, 1};
  }

 private:
  const Signature& signature_;
  Shape keys_;
  Shape values_;
};

}  // namespace

Shape linear_attention(const Signature& signature) {
  const Sizes sizes(signature);
  sizes.expect(0, "the state", {sizes.e(), sizes.d(), sizes.heads(), sizes.sequences()});
  sizes.expect_keys(false);
  sizes.expect(4, "w", sizes.of_each_token(sizes.d()));
  if (signature.inputs[5] != nullptr)
    sizes.expect(5, "the bonus", {sizes.d(), sizes.heads(), 1, 1});
  return sizes.result();
}

Shape wkv7(const Signature& signature) {
  const Sizes sizes(signature);
  sizes.expect(0, "the state", {sizes.d(), sizes.e(), sizes.heads(), sizes.sequences()});
  sizes.expect_keys(false);
  sizes.expect(4, "w", sizes.of_each_token(sizes.d()));
  sizes.expect(5, "a", sizes.of_each_token(sizes.d()));
  sizes.expect(6, "b", sizes.of_each_token(sizes.d()));
  return sizes.result();
}

Shape delta_rule(const Signature& signature) {
  const Sizes sizes(signature);
  sizes.expect(0, "the state", {sizes.d(), sizes.e(), sizes.heads(), sizes.sequences()});
  sizes.expect_keys(true);
  sizes.expect(4, "g", sizes.of_each_token(sizes.one_or_d(4)));
  sizes.expect(5, "beta", sizes.of_each_token(1));
  return sizes.result();
}

Shape selective_scan(const Signature& signature) {
  const Sizes sizes(signature);
  const int64_t states = signature.inputs[0]->shape[3];
  require(states > 0, "there are no states");
  sizes.expect(0, "the states", {sizes.d(), sizes.e(), sizes.heads(), states});
  sizes.expect_keys(true);
  sizes.expect(4, "a", {sizes.one_or_d(4), sizes.heads(), 1, 1});
  sizes.expect(5, "dt", sizes.of_each_token(1));
  sizes.expect(6, "ids", {sizes.sequences(), 1, 1, 1}, Type::i32);
  return sizes.result();
}

}  // namespace outboard::rules
