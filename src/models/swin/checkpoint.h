// Reads a file's tensors into layers, and checks each one's shape on the way.
#pragma once

#include <set>

#include "formats/tensor_file.h"
#include "models/swin/filters.h"
#include "models/swin/layers.h"
#include "models/swin/model.h"

namespace outboard::swin {

/// A layer named "foo" is the tensors "foo.weight" and "foo.bias".
class Checkpoint {
 public:
  /// In place of an extent that the tensor is to tell.
  static constexpr int64_t kAny = -1;
  enum class Bias : uint8_t { stored, none };

  Checkpoint(const formats::TensorFile& file, Precision precision, Weights& weights);

  const formats::TensorFile& file() const { return file_; }
  Weights& weights() { return weights_; }
  bool has(const std::string& tensor) const { return file_.tensors.contains(prefix_ + tensor); }
  bool has_layer(const std::string& name) const { return has(name + ".weight"); }
  /// The tensor's shape, which must match `wanted`.
  const formats::Extents& shape(const std::string& tensor, const formats::Extents& wanted) const;
  std::vector<float> values(const std::string& tensor, const formats::Extents& wanted);

  /// A size of 1 also takes a matrix.
  Filters filters(const std::string& name, int64_t count, int64_t size, int64_t depth,
                  Bias bias = Bias::stored);
  /// Keeps a map's size. Its filters are of the type that the precision asks for.
  Convolution convolution(const Filters& filters);
  Convolution convolution(const std::string& name, int64_t count, int64_t size, int64_t depth);
  /// For filters too thin to gain from tensor cores: they stay f32.
  Convolution thin_convolution(const Filters& filters);
  /// One that a pixel shuffle follows.
  Convolution shuffling(Filters filters, int factor);
  int64_t count_of(const Convolution& layer) const { return weights_.shape(layer.filters)[3]; }
  Norm norm(const std::string& name, int64_t channels);

  /// What cosine scores are multiplied by, from the "logit_scale" under `prefix`.
  std::vector<float> cosine_scales(const std::string& prefix);
  /// The "relative_position_bias_table" under `prefix`.
  std::vector<float> bias_table(const std::string& prefix, int64_t heads, int window);
  /// All but the output layer.
  Attention attention(const Filters& qkv, std::span<const float> scales,
                      std::span<const float> bias, const WindowAttentionParameters& window);

  /// A tensor that nothing has read is a part of the network that would silently be left out.
  void refuse_unread() const;

 private:
  const formats::StoredTensor& find(const std::string& tensor) const;
  Convolution convolution(const Filters& filters, Type type);

  const formats::TensorFile& file_;
  Precision precision_;
  Weights& weights_;
  std::string prefix_;  // What training on several GPUs puts before every name.
  std::set<std::string> read_;
};

/// The side of the square of pixels that `filters` give, with `channels` each.
int shuffle_factor(const Filters& filters, int64_t channels);

/// Windows are shifted in every other block.
inline int shift_of_block(size_t index) { return index % 2 == 0 ? 0 : kWindow / 2; }

}  // namespace outboard::swin
