#include "models/layer_package/host_kernels.h"

#include "layer_package/prepare.h"
#include "layer_package/window.h"

namespace outboard::layer_package {

void HostKernels::run(const NativeLaunch& launch, const example::Arguments& arguments) {
  const std::string name =
      launch.name.substr(0, std::min(launch.name.find("_prep"), launch.name.find("_post")));
  const example::LayerShape shape = example::shape_named(name.c_str());
  const example::WeightLayout layout = weight_layout(shape);
  const example::Team alone{0, 1};
  if (launch.name.ends_with("_prep")) {
    prepared_[arguments.weights].resize(layout.count);
    prepare(layout, arguments.weights, prepared_[arguments.weights].data(), alone);
    return;
  }
  Dimensions windows = launch.grid;
  example::Step step = example::Step::whole;
  if (name == in_steps_) {
    const int post = launch.name == name ? 0 : launch.name.back() - '0';
    step = static_cast<example::Step>(static_cast<int>(example::Step::embed) + post);
    windows.x = divide_up(arguments.width + arguments.shift_x, example::kSide);
    windows.y = divide_up(arguments.height + arguments.shift_y, example::kSide);
  }
  const float* weights = prepared_.at(arguments.weights).data();
  for (int row = 0; row < static_cast<int>(windows.y); ++row) {
    for (int column = 0; column < static_cast<int>(windows.x); ++column) {
      std::vector<uint16_t> shared(shared_values(shape), UINT16_MAX);  // NaN
      example::Window(shape, layout, arguments, weights, shared.data(), alone, column, row)
          .run(step);
    }
  }
}

}  // namespace outboard::layer_package
