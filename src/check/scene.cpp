#include "check/scene.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "tensor/convert.h"
#include "tensor/tensor.h"

namespace outboard::check {
namespace {

constexpr uint64_t kGuardBytes = 256;
constexpr int64_t kUnusedCells = 3;

Layout with_axes_swapped(Layout layout, int first, int second) {
  std::swap(layout.shape[first], layout.shape[second]);
  std::swap(layout.strides[first], layout.strides[second]);
  return layout;
}

Layout make_layout(Type type, const Shape& shape, Form form) {
  const auto [n0, n1, n2, n3] = shape;
  if (is_quantised(type) && (form == Form::strided || form == Form::transposed)) {
    form = Form::padded;
  }
  Layout layout = Layout::dense(type, shape);
  switch (form) {
    case Form::dense:
    case Form::misaligned: break;
    case Form::padded:
      layout = Layout::dense(type, {n0 + 3L * type_info(type).block_elements, n1 + 1, n2, n3});
      break;
    case Form::strided:
      for (int64_t& stride : layout.strides) stride *= 2;
      break;
    case Form::transposed:
      layout = with_axes_swapped(Layout::dense(type, {n1, n0, n2, n3}), 0, 1);
      break;
    case Form::permuted:
      layout = with_axes_swapped(Layout::dense(type, {n0, n2, n1, n3}), 1, 2);
      break;
    case Form::cache:
      layout = with_axes_swapped(Layout::dense(type, {n0, n2, n1 + kUnusedCells, n3}), 1, 2);
      break;
  }
  layout.shape = shape;
  return layout;
}

uint64_t offset_after(uint64_t end, Type type, Form form) {
  const bool misaligned = form == Form::misaligned || form == Form::padded;
  return round_up(end + kGuardBytes, kGuardBytes) + (misaligned ? type_info(type).alignment : 0);
}

// Where a format keeps its factors, and what makes its values about 1 and centred on zero.
struct Factors {
  int position;
  float scale;
  float second = 0;  // Relative to the scale; 0 if there is none.
};

Factors factors_of(Type type) {
  switch (type) {
    case Type::q4_0: return {0, 1.0F / 8};
    case Type::q4_1: return {0, 1.0F / 8, -7.5F};
    case Type::q5_0: return {0, 1.0F / 16};
    case Type::q5_1: return {0, 1.0F / 16, -15.5F};
    case Type::q8_0:
    case Type::iq4_nl: return {0, 1.0F / 128};
    case Type::q4_k: return {0, 1.0F / 420, 7.5F};
    case Type::q5_k: return {0, 1.0F / 860, 15.5F};
    case Type::q6_k: return {208, 1.0F / 2400};
    case Type::q2_k: return {80, 1.0F / 24, 1.5F};
    case Type::q3_k: return {108, 1.0F / 75};
    case Type::iq1_s:
    case Type::iq1_m: return {0, 1.0F / 13};
    case Type::iq2_xxs:
    case Type::iq2_xs:
    case Type::iq2_s: return {0, 1.0F / 90};
    case Type::iq3_xxs: return {0, 1.0F / 270};
    case Type::iq3_s: return {0, 1.0F / 260};
    case Type::iq4_xs: return {0, 1.0F / 2200};
    case Type::mxfp4:
    case Type::nvfp4: return {0, 1.0F / 5};
    case Type::q1_0:
    case Type::q2_0: return {0, 0.5F};
    case Type::tq1_0: return {52, 0.7F};
    case Type::tq2_0: return {64, 0.5F};
    default: fail(ErrorCode::unsupported, "no random blocks of {} yet", name_of(type));
  }
}

// Leaves the block's other bits as they are.
void store_factor(Random& random, Type type, float factor, std::byte* to) {
  if (type == Type::mxfp4) {
    store(to, static_cast<uint8_t>(reinterpret_bits<uint32_t>(factor) >> 23));
  } else if (type == Type::nvfp4) {
    std::array<float, 4> scales{};
    for (float& scale : scales) scale = std::abs(factor) * random.uniform(0.5F, 1.5F);
    encode_row(Type::f8_e4m3, scales, to);
  } else if (type == Type::iq1_m) {
    for (int i = 0; i < 4; ++i) {
      std::byte& top = to[49 + 2 * i];
      top = (top & std::byte{15}) | static_cast<std::byte>(float_to_f16(factor) >> (4 * i) << 4);
    }
  } else {
    store(to, float_to_f16(factor));
  }
}

void randomise_block(Random& random, const TypeInfo& info, float amplitude, std::byte* block) {
  if (info.type == Type::f8_e4m3) {
    encode_row(info.type, std::array{random.uniform(-amplitude, amplitude)}, block);
    return;
  }
  if (is_float(info.type)) {
    store_float(info.type, block, random.uniform(-amplitude, amplitude));
    return;
  }
  random.fill({block, static_cast<size_t>(info.block_bytes)});
  if (!is_quantised(info.type)) return;
  const Factors factors = factors_of(info.type);
  const float sign = random.one_in(2) ? -1 : 1;
  const float scale = sign * amplitude * factors.scale * random.uniform(0.5F, 1.5F);
  store_factor(random, info.type, scale, block + factors.position);
  if (factors.second == 0) return;
  store(block + factors.position + 2,
        float_to_f16(scale * factors.second * random.uniform(0.8F, 1.2F)));
}

void randomise(Random& random, const Layout& layout, float amplitude, std::byte* data) {
  const TypeInfo& info = type_info(layout.type);
  for (int64_t row = 0; row < layout.rows(); ++row) {
    std::byte* first = data + layout.row_offset(row);
    for (int64_t block = 0; block < layout.columns() / info.block_elements; ++block) {
      randomise_block(random, info, amplitude, first + block * layout.strides[0]);
    }
  }
}

}  // namespace

std::string_view name_of(Form form) {
  constexpr std::array kNames = {"dense",      "misaligned", "padded", "strided",
                                 "transposed", "permuted",   "cache"};
  return kNames.at(static_cast<size_t>(form));
}

Scene::Placed Scene::place(Type type, const Shape& shape, Form form) {
  const Layout layout = make_layout(type, shape, form);
  const uint64_t offset = offset_after(trial_.data.size(), type, form);
  trial_.data.resize(offset + layout.span_bytes(), kDirty);
  return {view(kDataBuffer, offset, layout), layout, trial_.data.data() + offset};
}

ValueId Scene::output(Type type, const Shape& shape, Form form) {
  return place(type, shape, form).id;
}

ValueId Scene::input(Type type, const Shape& shape, Form form, float amplitude) {
  const Placed placed = place(type, shape, form);
  randomise(random_, placed.layout, amplitude, placed.data);
  return placed.id;
}

ValueId Scene::input(Type type, const Shape& shape, Form form, const Contents& contents) {
  const auto [id, layout, data] = place(type, shape, form);
  std::vector<float> values(layout.columns());
  for (int64_t row = 0; row < layout.rows(); ++row) {
    std::byte* first = data + layout.row_offset(row);
    for (int64_t column = 0; column < layout.columns(); ++column) {
      const double value = contents(column, row);
      if (is_real(type)) {
        values[column] = static_cast<float>(value);
      } else {
        const auto whole = static_cast<int64_t>(value);  // Little-endian, so it can be cut short.
        std::memcpy(first + column * layout.strides[0], &whole, type_info(type).block_bytes);
      }
    }
    if (is_real(type)) encode_row(type, values, first, layout.strides[0]);
  }
  return id;
}

ValueId Scene::positive(Type type, const Shape& shape, Form form) {
  return input(type, shape, form, [this](int64_t, int64_t) { return random_.uniform(0.5F, 2); });
}

ValueId Scene::ids(Type type, const Shape& shape, std::span<const int64_t> values, Form form) {
  return input(type, shape, form, [&](int64_t column, int64_t row) {
    return static_cast<double>(values[row * shape[0] + column]);
  });
}

ValueId Scene::weight(Type type, const Shape& shape, float amplitude, Form form) {
  const Layout layout = make_layout(type, shape, form);
  const auto& all = trial_.weights;
  const uint64_t end = all.empty() ? 0 : all.back().offset + all.back().bytes.size();
  BoundWeight& bound = trial_.weights.emplace_back(
      BoundWeight{offset_after(end, type, form), std::vector(layout.span_bytes(), kDirty)});
  randomise(random_, layout, amplitude, bound.bytes.data());
  return view(kWeightBuffer, bound.offset, layout);
}

ValueId Scene::matrix(Type type, int64_t columns, int64_t rows) {
  return weight(type, dims(columns, rows), std::sqrt(3 / static_cast<float>(columns)));
}

ValueId Scene::store(Op op, std::initializer_list<ValueId> inputs, const Parameters& parameters,
                     Type type, Form form) {
  std::array<Layout, kMaxInputs> layouts;
  Signature signature{op, parameters};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs.begin()[i] == kNoValue) continue;
    layouts.at(i) = layout(inputs.begin()[i]);
    signature.inputs[i] = &layouts[i];
  }
  return apply_into(output(type, check_signature(signature), form), op, inputs, parameters);
}

void Scene::allow(double tolerance) { trial_.tolerance = std::max(trial_.tolerance, tolerance); }

Trial Scene::finish_trial() {
  trial_.data.resize(trial_.data.size() + kGuardBytes, kDirty);
  trial_.graph = finish();
  return std::exchange(trial_, {});
}

}  // namespace outboard::check
