#include "ggml_plugin/operations.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace outboard::plugin {
namespace {

// These two leave the choice of a rule to their function.
constexpr int kUnary = 0;
constexpr int kGate = 1;

const std::vector<Rule>& all_rules() {
  // Never destroyed: a host may still compute while the process exits.
  static const auto* const rules = [] {
    auto* all = new std::vector<Rule>{{"UNARY"}, {"GLU"}};
    for (const auto family :
         {move_rules, element_rules, row_rules, product_rules, window_rules, recurrence_rules})
      all->insert(all->end(), family().begin(), family().end());
    return all;
  }();
  return *rules;
}

int rule_number(std::string_view name) {
  const auto found = std::ranges::find(all_rules(), name, &Rule::name);
  return found != all_rules().end() ? static_cast<int>(found - all_rules().begin()) : -1;
}

int type_number(std::string_view name) {
  const std::optional<Type> type = find_type(name);
  return type ? static_cast<int>(*type) : -1;
}

template <typename Range>
bool any_set_from(const Range& range, int first) {
  return std::any_of(range.begin() + first, range.end(), [](auto item) { return !!item; });
}

// Throws at the first node that the device cannot run.
class Inspector final : public NodeSink {
 public:
  explicit Inspector(const DeviceInfo& device) : device_(device) {}

  uint32_t add_temporary(uint64_t /*bytes*/) override { return 0; }
  void add_node(Op op, const Parameters& parameters, std::span<const View> inputs,
                const View& output) override {
    const std::string refusal = device_.refusal(signature_of(op, parameters, inputs, &output));
    require(refusal.empty(), "{}", refusal);
  }

 private:
  const DeviceInfo& device_;
};

}  // namespace

int Vocabulary::Index::operator[](int32_t number) const {
  if (number < 0 || std::cmp_greater_equal(number, found_.size())) return -1;
  int16_t found = found_[number].load(std::memory_order_relaxed);
  if (found == 0) [[unlikely]] {
    found = static_cast<int16_t>(search_(name_of_(number)) + 2);
    found_[number].store(found, std::memory_order_relaxed);
  }
  return found - 2;
}

Vocabulary::Vocabulary(const Host& host)
    : types_(host.type_name, type_number),
      ops_(host.op_name, rule_number),
      unary_functions_(host.unary_name, rule_number),
      gate_functions_(host.glu_name, rule_number) {}

std::optional<Type> Vocabulary::type_of(const ggml::Tensor& tensor) const {
  const int number = types_[tensor.type];
  return number >= 0 ? std::optional(static_cast<Type>(number)) : std::nullopt;
}

Layout Vocabulary::layout_of(const ggml::Tensor& tensor) const {
  const std::optional<Type> type = type_of(tensor);
  if (!type) fail(ErrorCode::unsupported, "Outboard lacks the type of one of its tensors");
  return {*type, tensor.shape, tensor.strides};
}

const Rule* Vocabulary::rule_of(const ggml::Tensor& node) const {
  int number = ops_[node.op];
  if (number == kUnary || number == kGate)
    number = (number == kUnary ? unary_functions_ : gate_functions_)[node.parameters[0]];
  return number >= 0 ? &all_rules()[number] : nullptr;
}

bool Vocabulary::computes(const ggml::Tensor& node) const {
  const Rule* rule = rule_of(node);
  if (rule == nullptr) return true;
  return rule->expand != nullptr && !(rule->name == "SET_ROWS" ? *node.sources[0] : node).empty();
}

void Vocabulary::expand(const ggml::Tensor& node, NodeSink& sink) const {
  const Rule* rule = rule_of(node);
  if (rule == nullptr) fail(ErrorCode::unsupported, "Outboard has no such operation");
  require_understood(!any_set_from(node.parameters, rule->words));
  require(!any_set_from(node.sources, rule->sources),
          "it has an input that Outboard does not know");
  Expansion expansion(*this, node, sink);
  rule->expand(expansion);
}

std::string Vocabulary::refusal(const ggml::Tensor& node, const DeviceInfo& device) const {
  try {
    Inspector inspector(device);
    if (computes(node)) expand(node, inspector);
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace outboard::plugin
