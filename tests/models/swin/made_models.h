// Small SwinIR checkpoints made in memory, and what the tests of all upscalers share.
#pragma once

#include <random>

#include "formats/tensor_file.h"
#include "models/swin/upscaler.h"

namespace outboard::swin {

/// OUTBOARD_TEST_DEVICE, or the CPU.
std::string test_device();

/// Floats as [height, width, channels].
struct Map {
  Size size;
  int64_t channels = 3;
  std::vector<float> values = std::vector<float>(size.width * size.height * channels);

  size_t index(int64_t x, int64_t y, int64_t channel) const {
    return (y * size.width + x) * channels + channel;
  }
};

/// The network alone: no padding, and no rounding.
Map run_network(const Model& model, const Map& picture);
/// Infinite if the lengths differ, or for NaN.
float largest_difference(std::span<const float> a, std::span<const float> b);
int largest_difference(std::span<const uint8_t> a, std::span<const uint8_t> b);

std::vector<uint8_t> random_bytes(size_t count, unsigned seed = 1);
Job job_of(Size size, const std::vector<uint8_t>& input, std::vector<uint8_t>& output);
/// Of 8-bit RGB without gaps.
std::vector<uint8_t> upscaled(const Model& model, Size size, const std::vector<uint8_t>& input,
                              const UpscalerOptions& options = {});

formats::StoredTensor stored(formats::Extents shape, std::span<const float> values);

/// One stage of two blocks with random weights, under the authors' names. It has no head yet.
class MadeModel {
 public:
  static constexpr int64_t kWidth = 16;

  explicit MadeModel(bool three_convolutions = false);
  /// With a head that doubles.
  static MadeModel doubling();
  /// Repeats each pixel `scale` times along both axes, exactly.
  static MadeModel repeating(int scale);

  void add_convolution(const std::string& name, int64_t count, int64_t depth, int64_t size = 3);
  /// Sets every value of a layer's weight and bias.
  void fill(const std::string& layer, float value);
  void set(const std::string& tensor, size_t index, float value);
  std::vector<float> values(const std::string& tensor) const;

  formats::TensorFile file;

 private:
  void add(const std::string& tensor, const formats::Extents& shape, float mean, float deviation);
  void add_linear(const std::string& name, int64_t count, int64_t depth);
  void add_norm(const std::string& name);

  std::mt19937 random_{5};
};

}  // namespace outboard::swin
