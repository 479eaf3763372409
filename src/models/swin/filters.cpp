#include "models/swin/filters.h"

#include <algorithm>

namespace outboard::swin {

void Filters::append(const Filters& more) {
  count += more.count;
  taps.insert(taps.end(), more.taps.begin(), more.taps.end());
  bias.insert(bias.end(), more.bias.begin(), more.bias.end());
}

Filters Filters::followed_by(const Filters& linear) const {
  Filters both{name, linear.count, size, depth};
  for (int64_t row = 0; row < linear.count; ++row) {
    std::vector<double> sums(length());
    double offset = linear.bias[row];
    for (int64_t filter = 0; filter < count; ++filter) {
      const double factor = linear.taps[row * count + filter];
      const float* tap = &taps[filter * length()];
      for (double& sum : sums) sum += factor * *tap++;
      offset += factor * bias[filter];
    }
    both.taps.insert(both.taps.end(), sums.begin(), sums.end());
    both.bias.push_back(static_cast<float>(offset));
  }
  return both;
}

void Filters::divide_colours(const Colour& factors) {
  for (size_t i = 0; i < taps.size(); ++i) taps[i] /= factors[i % 3];
}

void Filters::rescale_colours(const Colour& factors, const Colour& offsets) {
  for (int64_t filter = 0; filter < count; ++filter) {
    const int64_t colour = filter / (count / 3);
    for (int64_t i = 0; i < length(); ++i) taps[filter * length() + i] *= factors[colour];
    bias[filter] = bias[filter] * factors[colour] + offsets[colour];
  }
}

void Filters::order_for_shuffle(int64_t factor) {
  const Filters before = *this;
  const int64_t pixels = factor * factor;
  for (int64_t from = 0; from < count; ++from) {
    const int64_t to = from % pixels * (count / pixels) + from / pixels;
    std::copy_n(&before.taps[from * length()], length(), &taps[to * length()]);
    bias[to] = before.bias[from];
  }
}

}  // namespace outboard::swin
