#include "models/swin/checkpoint.h"

#include <algorithm>
#include <cmath>

#include "formats/mapped_file.h"

namespace outboard::swin {
namespace {

std::string describe_wanted(const formats::Extents& wanted) {
  std::string text;
  for (const int64_t extent : wanted) {
    text += text.empty() ? "[" : ", ";
    text += extent == Checkpoint::kAny ? "any" : std::to_string(extent);
  }
  return text + "]";
}

// Older programs save these tables, which follow from the window's size.
bool is_derived(std::string_view tensor) {
  return tensor.ends_with(".attn_mask") || tensor.ends_with(".relative_position_index") ||
         tensor.ends_with(".relative_coords_table");
}

}  // namespace

Checkpoint::Checkpoint(const formats::TensorFile& file, Precision precision, Weights& weights)
    : file_(file), precision_(precision), weights_(weights) {
  const auto wrapped = [](const auto& entry) { return entry.first.starts_with("module."); };
  if (std::ranges::all_of(file.tensors, wrapped)) prefix_ = "module.";
}

const formats::StoredTensor& Checkpoint::find(const std::string& tensor) const {
  require(has(tensor), "the tensor {} is missing", tensor);
  return file_.tensors.find(prefix_ + tensor)->second;
}

const formats::Extents& Checkpoint::shape(const std::string& tensor,
                                          const formats::Extents& wanted) const {
  const formats::Extents& stored = find(tensor).shape;
  const auto fits = [](int64_t extent, int64_t want) {
    return extent > 0 && (want == kAny || want == extent);
  };
  if (!std::ranges::equal(stored, wanted, fits)) {
    fail(ErrorCode::invalid_argument, "the tensor {} is {}, and should be {}", tensor,
         formats::describe(stored), describe_wanted(wanted));
  }
  return stored;
}

std::vector<float> Checkpoint::values(const std::string& tensor, const formats::Extents& wanted) {
  shape(tensor, wanted);
  const formats::StoredTensor& stored = find(tensor);
  require(is_real(stored.type), "the tensor {} holds integers", tensor);
  std::vector<float> floats = stored.to_floats();
  require(std::ranges::all_of(floats, [](float value) { return std::isfinite(value); }),
          "the model is damaged: {} holds NaN or infinity", tensor);
  read_.insert(prefix_ + tensor);
  return floats;
}

Filters Checkpoint::filters(const std::string& name, int64_t count, int64_t size, int64_t depth,
                            Bias bias) {
  const std::string tensor = name + ".weight";
  formats::Extents wanted{count, depth, size, size};
  if (size == 1 && find(tensor).shape.size() != wanted.size()) wanted.resize(2);
  const std::vector<float> stored = values(tensor, wanted);
  Filters read{name, find(tensor).shape[0], size, find(tensor).shape[1]};
  read.taps.reserve(stored.size());
  const int64_t area = size * size;
  for (int64_t filter = 0; filter < read.count; ++filter) {
    for (int64_t tap = 0; tap < area; ++tap) {
      for (int64_t channel = 0; channel < read.depth; ++channel)
        read.taps.push_back(stored[(filter * read.depth + channel) * area + tap]);
    }
  }
  read.bias =
      bias == Bias::stored ? values(name + ".bias", {read.count}) : std::vector<float>(read.count);
  return read;
}

Convolution Checkpoint::convolution(const Filters& filters, Type type) {
  const Shape extents{filters.depth, filters.size, filters.size, filters.count};
  const auto size = static_cast<int32_t>(filters.size);
  return {weights_.add(filters.name, filters.taps, Layout::dense(type, extents)),
          weights_.add_vector(filters.name, filters.bias),
          {.size = size, .before = (size - 1) / 2, .after = (size - 1) / 2}};
}

Convolution Checkpoint::convolution(const Filters& filters) {
  return convolution(filters, precision_ == Precision::fast ? Type::f16 : Type::f32);
}

Convolution Checkpoint::convolution(const std::string& name, int64_t count, int64_t size,
                                    int64_t depth) {
  return convolution(filters(name, count, size, depth));
}

Convolution Checkpoint::thin_convolution(const Filters& filters) {
  return convolution(filters, Type::f32);
}

Convolution Checkpoint::shuffling(Filters filters, int factor) {
  filters.order_for_shuffle(factor);
  Convolution layer = convolution(filters);
  layer.shuffle = factor;
  return layer;
}

Norm Checkpoint::norm(const std::string& name, int64_t channels) {
  return {weights_.add_vector(name, values(name + ".weight", {channels})),
          weights_.add_vector(name, values(name + ".bias", {channels}))};
}

std::vector<float> Checkpoint::cosine_scales(const std::string& prefix) {
  constexpr float kLargestScale = 100;
  std::vector<float> scales = values(prefix + "logit_scale", {kAny, 1, 1});
  for (float& scale : scales) scale = std::min(std::exp(scale), kLargestScale);
  return scales;
}

std::vector<float> Checkpoint::bias_table(const std::string& prefix, int64_t heads, int window) {
  const std::string tensor = prefix + "relative_position_bias_table";
  const int64_t span = 2 * window - 1;
  const int64_t rows = shape(tensor, {kAny, heads})[0];
  require(rows == span * span, "{} has {} rows, not {}: only windows of {} x {} are supported",
          tensor, rows, span * span, window, window);
  return values(tensor, {rows, heads});
}

Attention Checkpoint::attention(const Filters& qkv, std::span<const float> scales,
                                std::span<const float> bias,
                                const WindowAttentionParameters& window) {
  const int64_t heads = std::ssize(scales);
  require(qkv.count % (3 * heads) == 0, "the {} rows of {} do not divide among {} heads", qkv.count,
          qkv.name, heads);
  const Layout table = Layout::dense(Type::f32, {heads, std::ssize(bias) / heads, 1, 1});
  return {convolution(qkv), weights_.add_vector(qkv.name, scales),
          weights_.add(qkv.name, bias, table), window};
}

void Checkpoint::refuse_unread() const {
  for (const auto& [name, tensor] : file_.tensors) {
    if (read_.contains(name) || is_derived(name)) continue;
    fail(ErrorCode::unsupported, "this variant of the network is not supported: it has a tensor {}",
         formats::printable(name));
  }
}

int shuffle_factor(const Filters& filters, int64_t channels) {
  for (int factor = 1; factor <= kMaxScale; ++factor) {
    if (filters.count == channels * factor * factor) return factor;
  }
  fail(ErrorCode::invalid_argument, "the {} filters of {} are no square of pixels with {} channels",
       filters.count, filters.name, channels);
}

}  // namespace outboard::swin
