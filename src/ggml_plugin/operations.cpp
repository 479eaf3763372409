#include "ggml_plugin/operations.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/error.h"

namespace outboard::plugin {
namespace {

constexpr const char* kUnknownOperation = "Outboard has no such operation";
constexpr const char* kUnknownParameter = "it has a parameter that Outboard does not know";

float real_parameter(const ggml::Tensor& node, int index) {
  return std::bit_cast<float>(node.parameters[index]);
}

template <Function function>
void read_function(const ggml::Tensor& /*node*/, Operation& operation) {
  operation.parameters = Parameters::of(FunctionParameters{function});
}

void read_halves(const ggml::Tensor& node, Operation& operation) {
  const bool swapped = node.parameters[1] != 0;
  if (node.sources[1] == nullptr) {
    operation.inputs[0] = {node.sources[0], swapped ? Part::second_half : Part::first_half};
    operation.inputs[1] = {node.sources[0], swapped ? Part::first_half : Part::second_half};
  } else if (swapped) {
    operation.refusal = kUnknownParameter;
  }
}

// For operations whose first parameters are ours, in our order.
template <size_t count>
void read_words(const ggml::Tensor& node, Operation& operation) {
  std::copy_n(node.parameters.begin(), count, operation.parameters.words.begin());
}

// Word 0 is the least precision of the sums, and ours are f32. Word 3 is that of the activations,
// which devices may round to 8 bits.
void read_matmul(const ggml::Tensor& node, Operation& operation) {
  constexpr int32_t kHadamardHint = 1;  // The matrix is there all the same.
  constexpr int32_t kEightBits = 30;    // Larger numbers allow less precision.
  const int32_t hint = node.parameters[1];
  if ((hint != 0 && hint != kHadamardHint) || node.parameters[2] != 0) {
    operation.refusal = kUnknownParameter;
  } else if (node.parameters[3] != 0 && node.parameters[3] < kEightBits) {
    operation.refusal = "it forbids rounding its activations to 8 bits";
  }
}

// YaRN keeps the pairs that turn more than `fast` times within the original context as they are,
// interpolates those that turn less than `slow` times, and blends between.
void read_yarn(const ggml::Tensor& node, RopeParameters& rope) {
  const auto pair_that_turns = [&](float turns) {
    const auto context = static_cast<float>(node.parameters[4]);
    return static_cast<float>(rope.rotated) *
           std::log(context / (turns * 2 * std::numbers::pi_v<float>)) / (2 * std::log(rope.base));
  };
  const float fast = pair_that_turns(real_parameter(node, 9));
  const float slow = pair_that_turns(real_parameter(node, 10));
  const bool whole_pairs = node.parameters[3] == 0;
  rope.ramp_begin = std::max(0.0F, whole_pairs ? std::floor(fast) : fast);
  rope.ramp_end =
      std::min(static_cast<float>(rope.rotated - 1), whole_pairs ? std::ceil(slow) : slow);
  rope.magnitude *= 1 + 0.1F * std::log(1 / rope.frequency_scale);
}

void read_rope(const ggml::Tensor& node, Operation& operation) {
  constexpr int32_t kNeoxMode = 2;
  const int32_t mode = node.parameters[2];
  if (mode != 0 && mode != kNeoxMode) operation.refusal = "it has several positions for a token";
  if (node.parameters[1] == 0) {
    // Nothing turns. llama.cpp asks about such a node to choose the device for its divisors.
    operation = {.op = Op::copy, .inputs = {operation.inputs[0]}, .refusal = operation.refusal};
    return;
  }
  RopeParameters rope{.rotated = node.parameters[1],
                      .pairs = mode == kNeoxMode ? RopePairs::halves : RopePairs::adjacent,
                      .base = real_parameter(node, 5),
                      .frequency_scale = real_parameter(node, 6),
                      .magnitude = real_parameter(node, 8),
                      .extrapolation = real_parameter(node, 7)};
  if (rope.extrapolation != 0) read_yarn(node, rope);
  operation.parameters = Parameters::of(rope);
}

struct Rule {
  std::string_view name;
  std::optional<Op> op;  // None for a view.
  int inputs = 0;
  int words = 0;  // The parameters after these must be zero.
  void (*read)(const ggml::Tensor&, Operation&) = nullptr;
  bool names_destination = false;  // The source after the inputs is where the result lies.
};

constexpr auto kRules = std::to_array<Rule>({
    {"NONE"},
    {"VIEW"},
    {"RESHAPE"},
    {"PERMUTE"},
    {"TRANSPOSE"},
    {"DUP", Op::copy, 1},
    {"CONT", Op::copy, 1},
    {"CPY", Op::copy, 1, 0, nullptr, true},
    {"GET_ROWS", Op::get_rows, 2},
    {"SET_ROWS", Op::set_rows, 2, 0, nullptr, true},
    {"PAD", Op::pad, 1, 8, read_words<8>},
    {"ADD", Op::add, 2},
    {"ADD1", Op::add, 2},
    {"SUB", Op::subtract, 2},
    {"MUL", Op::multiply, 2},
    {"DIV", Op::divide, 2},
    {"SCALE", Op::scale, 1, 2, read_words<2>},
    {"CLAMP", Op::clamp, 1, 2, read_words<2>},
    {"SQR", Op::unary, 1, 0, read_function<Function::square>},
    {"SQRT", Op::unary, 1, 0, read_function<Function::sqrt>},
    {"LOG", Op::unary, 1, 0, read_function<Function::log>},
    {"SIN", Op::unary, 1, 0, read_function<Function::sin>},
    {"COS", Op::unary, 1, 0, read_function<Function::cos>},
    {"UNARY", Op::unary, 1, 1},
    {"GLU", Op::gated, 2, 2, read_halves},
    {"RMS_NORM", Op::rms_norm, 1, 1, read_words<1>},
    {"NORM", Op::layer_norm, 1, 1, read_words<1>},
    {"SOFT_MAX", Op::softmax, 3, 2, read_words<2>},
    {"ROPE", Op::rope, 3, 11, read_rope},
    {"MUL_MAT", Op::matmul, 2, 4, read_matmul},
    // Word 3 is the precision of the sums, and word 4 a promise about the mask that we do not need.
    {"FLASH_ATTN_EXT", Op::attention, 5, 5, read_words<3>},
});

struct NamedFunction {
  std::string_view name;
  Function function;
};

constexpr auto kUnaryFunctions = std::to_array<NamedFunction>({
    {"ABS", Function::abs},
    {"SGN", Function::sign},
    {"NEG", Function::negate},
    {"STEP", Function::step},
    {"TANH", Function::tanh},
    {"ELU", Function::elu},
    {"RELU", Function::relu},
    {"SIGMOID", Function::sigmoid},
    {"GELU", Function::gelu},
    {"GELU_QUICK", Function::gelu_quick},
    {"GELU_ERF", Function::gelu_erf},
    {"SILU", Function::silu},
    {"EXP", Function::exp},
});

constexpr auto kGateFunctions = std::to_array<NamedFunction>({
    {"REGLU", Function::relu},
    {"GEGLU", Function::gelu},
    {"GEGLU_QUICK", Function::gelu_quick},
    {"GEGLU_ERF", Function::gelu_erf},
    {"SWIGLU", Function::silu},
});

template <const auto& table>
int position_in(std::string_view name) {
  const auto found = std::ranges::find_if(table, [&](const auto& row) { return row.name == name; });
  return found != table.end() ? static_cast<int>(found - table.begin()) : -1;
}

int type_number(std::string_view name) {
  const std::optional<Type> type = find_type(name);
  return type ? static_cast<int>(*type) : -1;
}

template <typename Range>
bool any_set_from(const Range& range, int first) {
  return std::any_of(range.begin() + first, range.end(), [](auto item) { return !!item; });
}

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
      ops_(host.op_name, position_in<kRules>),
      unary_functions_(host.unary_name, position_in<kUnaryFunctions>),
      gate_functions_(host.glu_name, position_in<kGateFunctions>) {}

std::optional<Type> Vocabulary::type_of(const ggml::Tensor& tensor) const {
  const int number = types_[tensor.type];
  return number >= 0 ? std::optional(static_cast<Type>(number)) : std::nullopt;
}

Layout Vocabulary::layout_of(const Operand& operand) const {
  const std::optional<Type> type = type_of(*operand.tensor);
  if (!type) fail(ErrorCode::unsupported, "Outboard lacks the type of one of its tensors");
  Layout layout{*type, operand.tensor->shape, operand.tensor->strides};
  if (operand.part != Part::whole) layout.shape[0] /= 2;
  return layout;
}

bool Vocabulary::computes(const ggml::Tensor& node) const {
  const int position = ops_[node.op];
  if (position < 0) return true;
  const std::optional<Op> op = kRules[position].op;
  return op && !(op == Op::set_rows ? *node.sources[0] : node).empty();
}

Operation Vocabulary::operation_of(const ggml::Tensor& node) const {
  const int position = ops_[node.op];
  if (position < 0) return {.refusal = kUnknownOperation};
  const Rule& rule = kRules[position];
  Operation operation{.op = rule.op.value_or(Op{})};

  if (rule.name == "UNARY" || rule.name == "GLU") {
    const bool gated = operation.op == Op::gated;
    const int found = (gated ? gate_functions_ : unary_functions_)[node.parameters[0]];
    if (found < 0) return {.refusal = kUnknownOperation};
    const Function function = (gated ? kGateFunctions[found] : kUnaryFunctions[found]).function;
    operation.parameters = Parameters::of(FunctionParameters{function});
  }
  if (any_set_from(node.parameters, rule.words)) return {.refusal = kUnknownParameter};
  if (any_set_from(node.sources, rule.inputs + (rule.names_destination ? 1 : 0))) {
    return {.refusal = "it has an input that Outboard does not know"};
  }
  for (int i = 0; i < rule.inputs; ++i) operation.inputs[i].tensor = node.sources[i];
  if (rule.read != nullptr) rule.read(node, operation);
  return operation;
}

std::string Vocabulary::refusal(const ggml::Tensor& node, const DeviceInfo& device) const {
  if (!computes(node)) return {};
  const Operation operation = operation_of(node);
  if (operation.refusal != nullptr) return operation.refusal;

  constexpr const char* kUnknownType = "Outboard lacks that type";
  if (!type_of(node)) return kUnknownType;
  const Layout output = layout_of({&node});
  std::array<Layout, kMaxInputs> inputs;
  Signature signature{operation.op, operation.parameters, {}, &output};
  for (int i = 0; i < kMaxInputs; ++i) {
    const Operand& operand = operation.inputs[i];
    if (operand.tensor == nullptr) continue;
    if (!type_of(*operand.tensor)) return kUnknownType;
    inputs[i] = layout_of(operand);
    signature.inputs[i] = &inputs[i];
  }
  return device.refusal(signature);
}

}  // namespace outboard::plugin
