#include "models/swin/made_models.h"

#include <cmath>
#include <cstdlib>

#include "graph/builder.h"
#include "runtime/owned_buffer.h"

namespace outboard::swin {

std::string test_device() {
  const char* name = std::getenv("OUTBOARD_TEST_DEVICE");
  return name != nullptr && *name != '\0' ? name : "cpu";
}

Map run_network(const Model& model, const Map& picture) {
  Workspace& workspace = model.workspace();
  Map result{picture.size * model.scale()};
  const OwnedBuffer input(workspace, picture.values.size() * sizeof(float));
  const OwnedBuffer output(workspace, result.values.size() * sizeof(float));
  GraphBuilder graph;
  const auto view = [&](const OwnedBuffer& buffer, Size size) {
    return graph.view(buffer.id(), 0, Layout::dense(Type::f32, {3, size.width, size.height, 1}));
  };
  graph.apply_into(view(output, result.size), Op::copy,
                   {model.apply(graph, view(input, picture.size))});
  input.write(0, std::span(picture.values));
  workspace.run(workspace.prepare(graph.finish()));
  workspace.read(output.whole(), std::as_writable_bytes(std::span(result.values)));
  workspace.finish();
  return result;
}

float largest_difference(std::span<const float> a, std::span<const float> b) {
  if (a.size() != b.size()) return INFINITY;
  float largest = 0;
  for (size_t i = 0; i < a.size(); ++i)
    largest = std::isnan(a[i] - b[i]) ? INFINITY : std::max(largest, std::abs(a[i] - b[i]));
  return largest;
}

int largest_difference(std::span<const uint8_t> a, std::span<const uint8_t> b) {
  if (a.size() != b.size()) return INT32_MAX;
  int largest = 0;
  for (size_t i = 0; i < a.size(); ++i) largest = std::max(largest, std::abs(a[i] - b[i]));
  return largest;
}

std::vector<uint8_t> random_bytes(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<uint8_t> bytes(count);
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random());
  return bytes;
}

Job job_of(Size size, const std::vector<uint8_t>& input, std::vector<uint8_t>& output) {
  return {.size = size,
          .input = std::as_bytes(std::span(input)),
          .output = std::as_writable_bytes(std::span(output))};
}

std::vector<uint8_t> upscaled(const Model& model, Size size, const std::vector<uint8_t>& input,
                              const UpscalerOptions& options) {
  std::vector<uint8_t> output(input.size() * model.scale() * model.scale());
  Upscaler(model, options).upscale(job_of(size, input, output));
  return output;
}

formats::StoredTensor stored(formats::Extents shape, std::span<const float> values) {
  const auto bytes = std::as_bytes(values);
  return {Type::f32, std::move(shape),
          formats::SharedBytes(std::vector<std::byte>(bytes.begin(), bytes.end()))};
}

MadeModel::MadeModel(bool three_convolutions) {
  add_convolution("conv_first", kWidth, 3);
  add_norm("patch_embed.norm");
  for (const char* index : {"0.", "1."}) {
    const std::string block = std::string("layers.0.residual_group.blocks.") + index;
    add_norm(block + "norm1");
    add_linear(block + "attn.qkv", 3 * kWidth, kWidth);
    add(block + "attn.relative_position_bias_table", {225, 2}, 0, 1);
    add_linear(block + "attn.proj", kWidth, kWidth);
    add_norm(block + "norm2");
    add_linear(block + "mlp.fc1", 2 * kWidth, kWidth);
    add_linear(block + "mlp.fc2", kWidth, 2 * kWidth);
  }
  add_norm("norm");
  for (const std::string name : {"layers.0.conv", "conv_after_body"}) {
    if (three_convolutions) {
      add_convolution(name + ".0", kWidth / 4, kWidth);
      add_convolution(name + ".2", kWidth / 4, kWidth / 4, 1);
      add_convolution(name + ".4", kWidth, kWidth / 4);
    } else {
      add_convolution(name, kWidth, kWidth);
    }
  }
}

MadeModel MadeModel::doubling() {
  MadeModel made;
  made.add_convolution("upsample.0", 12, kWidth);
  return made;
}

MadeModel MadeModel::repeating(int scale) {
  constexpr int kCentre = 4;
  const int pixels = scale * scale;
  MadeModel made;
  made.add_convolution("upsample.0", int64_t{3} * pixels, kWidth);
  for (const char* layer : {"conv_first", "conv_after_body", "upsample.0"}) made.fill(layer, 0);
  for (int colour = 0; colour < 3; ++colour) {
    made.set("conv_first.weight", (colour * 3 + colour) * 9 + kCentre, 1);
    for (int pixel = 0; pixel < pixels; ++pixel)
      made.set("upsample.0.weight", ((colour * pixels + pixel) * kWidth + colour) * 9 + kCentre, 1);
  }
  return made;
}

void MadeModel::add_convolution(const std::string& name, int64_t count, int64_t depth,
                                int64_t size) {
  add(name + ".weight", {count, depth, size, size}, 0,
      0.5F / std::sqrt(static_cast<float>(depth * size * size)));
  add(name + ".bias", {count}, 0, 0.05F);
}

void MadeModel::fill(const std::string& layer, float value) {
  for (const char* part : {".weight", ".bias"}) {
    formats::StoredTensor& tensor = file.tensors.at(layer + part);
    tensor = stored(tensor.shape, std::vector(tensor.elements(), value));
  }
}

void MadeModel::set(const std::string& tensor, size_t index, float value) {
  std::vector<float> changed = values(tensor);
  changed.at(index) = value;
  file.tensors[tensor] = stored(file.tensors[tensor].shape, changed);
}

std::vector<float> MadeModel::values(const std::string& tensor) const {
  return file.tensors.at(tensor).to_floats();
}

void MadeModel::add(const std::string& tensor, const formats::Extents& shape, float mean,
                    float deviation) {
  std::vector<float> drawn(formats::dense_bytes(Type::f32, shape) / sizeof(float));
  std::normal_distribution<float> normal(mean, deviation);
  for (float& value : drawn) value = normal(random_);
  file.tensors[tensor] = stored(shape, drawn);
}

void MadeModel::add_linear(const std::string& name, int64_t count, int64_t depth) {
  add_convolution(name, count, depth, 1);
  file.tensors[name + ".weight"].shape.resize(2);
}

void MadeModel::add_norm(const std::string& name) {
  add(name + ".weight", {kWidth}, 1, 0.1F);
  add(name + ".bias", {kWidth}, 0, 0.1F);
}

}  // namespace outboard::swin
