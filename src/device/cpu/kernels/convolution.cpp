// Convolutions of maps whose channels run fastest. One row of a window is then one run of floats,
// so nothing is unfolded: the windows of neighbouring positions are overlapping rows of a matrix.
#include "device/cpu/kernels/kernel.h"
#include "device/cpu/kernels/row_access.h"
#include "device/cpu/kernels/work_layout.h"

namespace outboard::cpu {
namespace {

// A whole number of register tiles on every processor.
constexpr int64_t kSegmentPositions = 48;

// Cuts the result's lines into segments, and finds the input under each.
class ConvolutionKernel : public Kernel {
 public:
  uint64_t work_bytes() const override { return layout_.bytes(); }

  bool run(std::byte* work) const override {
    machine_.pool->for_each(count_, [&](int64_t filter, int thread) {
      float* taps = decoded_.in(work, thread);
      for (int64_t row = 0; row < down_.size; ++row) {
        filters_.decode(call_.inputs[1].row(0, row, filter), {0, depth_},
                        taps + row * across_.size * depth_, across_.size, depth_);
      }
      pack(filter, taps, work);
    });
    const Shape& shape = call_.output.shape;
    const int64_t segments = divide_up(shape[1], kSegmentPositions);
    for_each_item(machine_, segments * shape[2] * shape[3], kSegmentPositions * (count_ + length()),
                  [&](int64_t item, int thread) {
                    const int64_t line = item / segments;
                    const int64_t first = item % segments * kSegmentPositions;
                    run_segment({first, line % shape[2], line / shape[2]},
                                std::min(kSegmentPositions, shape[1] - first), work, thread);
                  });
    return true;
  }

 protected:
  ConvolutionKernel(const Machine& machine, const Call& call)
      : machine_(machine),
        call_(call),
        across_(call.parameters.as<WindowParameters>().axes[0]),
        down_(call.parameters.as<WindowParameters>().axes[1]),
        channels_(call.inputs[0].columns()),
        depth_(call.inputs[1].columns()),
        count_(call.output.columns()),
        sums_stride_(round_up<int64_t>(count_, machine.simd->panel_width)),
        x_(machine, call.inputs[0]),
        filters_(machine, call.inputs[1]),
        result_(machine, call.output),
        decoded_(layout_.add<float>(length(), machine.pool->threads())),
        line_(layout_.add<float>(checked_multiply(covered_by(kSegmentPositions), channels_),
                                 machine.pool->threads())),
        sums_(layout_.add<float>(kSegmentPositions * sums_stride_, machine.pool->threads())) {}

  // Of one filter.
  int64_t length() const { return depth_ * across_.size * down_.size; }

  virtual void pack(int64_t filter, const float* taps, std::byte* work) const = 0;
  // Adds what one row of the window gives to each position's sums.
  virtual void add_row(int64_t row, const simd::Scalars& windows, float* sums, std::byte* work,
                       int thread) const = 0;

  const simd::FloatRoutines& floats() const { return machine_.simd->floats; }
  WorkLayout& layout() { return layout_; }
  int64_t window_width() const { return across_.size; }
  int64_t window_height() const { return down_.size; }
  int64_t channels() const { return channels_; }
  int64_t depth() const { return depth_; }
  int64_t count() const { return count_; }
  int64_t sums_stride() const { return sums_stride_; }

 private:
  int64_t covered_by(int64_t positions) const {
    return (positions - 1) * across_.stride + across_.size;
  }

  // Pixels of one line without gaps, and zeros outside it.
  const float* read_line(RowIndex at, int64_t pixels, float* buffer) const {
    const Tensor& x = call_.inputs[0];
    const int64_t first = std::max<int64_t>(at.i1, 0);
    const int64_t inside = std::min(at.i1 + pixels, x.shape[1]) - first;
    if (inside == pixels && x_.is_float_array() &&
        x.strides[1] == channels_ * int64_t{sizeof(float)}) {
      return reinterpret_cast<const float*>(row_at(x, at));
    }
    if (inside < pixels) std::fill_n(buffer, pixels * channels_, 0.0F);
    if (inside > 0) {
      x_.decode(x.row(first, at.i2, at.i3), {0, channels_}, buffer + (first - at.i1) * channels_,
                inside, channels_);
    }
    return buffer;
  }

  void run_segment(RowIndex at, int64_t positions, std::byte* work, int thread) const {
    float* sums = sums_.in(work, thread);
    std::fill_n(sums, sums_stride_, 0.0F);
    if (const Tensor& bias = call_.inputs[2])
      std::copy_n(reinterpret_cast<const float*>(bias.data), count_, sums);
    for (int64_t i = 1; i < positions; ++i)
      std::copy_n(sums, sums_stride_, sums + i * sums_stride_);
    for (int64_t row = 0; row < down_.size; ++row) {
      const int64_t y = at.i2 * down_.stride + row * down_.dilation - down_.before;
      if (y < 0 || y >= call_.inputs[0].shape[2]) continue;
      const float* line = read_line({at.i1 * across_.stride - across_.before, y, at.i3},
                                    covered_by(positions), line_.in(work, thread));
      add_row(row, {line, positions, across_.size * channels_, across_.stride * channels_, 1}, sums,
              work, thread);
    }
    for (int64_t i = 0; i < positions; ++i)
      result_.write(sums + i * sums_stride_, call_.output.row(at.i1 + i, at.i2, at.i3),
                    {0, count_});
  }

  Machine machine_;
  const Call& call_;
  Window across_;
  Window down_;
  int64_t channels_;
  int64_t depth_;
  int64_t count_;
  int64_t sums_stride_;
  WorkLayout layout_;
  RowAccess x_;
  RowAccess filters_;
  RowAccess result_;
  WorkArray<float> decoded_;
  WorkArray<float> line_;
  WorkArray<float> sums_;
};

// Every filter sees all channels. Each lane of a panel is a filter.
class FullConvolution final : public ConvolutionKernel {
 public:
  FullConvolution(const Machine& machine, const Call& call)
      : ConvolutionKernel(machine, call),
        width_(machine.simd->panel_width),
        panels_(layout().add<float>(checked_multiply(sums_stride(), length()))) {}

 private:
  void pack(int64_t filter, const float* taps, std::byte* work) const override {
    float* lane = panels_.in(work) + filter / width_ * width_ * length() + filter % width_;
    const int64_t unused = filter + 1 == count() ? sums_stride() - count() : 0;
    for (int64_t i = 0; i < length(); ++i) {
      lane[i * width_] = taps[i];
      std::fill_n(lane + i * width_ + 1, unused, 0.0F);
    }
  }

  void add_row(int64_t row, const simd::Scalars& windows, float* sums, std::byte* work,
               int /*thread*/) const override {
    for (int64_t first = 0; first < count(); first += width_) {
      const float* panel = panels_.in(work) + first * length() + row * windows.columns * width_;
      floats().add_product(windows, panel, width_, sums + first, sums_stride());
    }
  }

  int64_t width_;
  WorkArray<float> panels_;
};

// Each group has a few channels, so the lanes run along all channels. A set of weights has one
// filter of each group.
class GroupedConvolution final : public ConvolutionKernel {
 public:
  GroupedConvolution(const Machine& machine, const Call& call)
      : ConvolutionKernel(machine, call),
        groups_(channels() / depth()),
        sets_(count() / groups_),
        weights_(layout().add<float>(checked_multiply(count(), length()))),
        products_(layout().add<float>(channels(), machine.pool->threads())) {}

 private:
  void pack(int64_t filter, const float* taps, std::byte* work) const override {
    float* first =
        weights_.in(work) + filter % sets_ * groups_ * length() + filter / sets_ * depth();
    for (int64_t tap = 0; tap < length() / depth(); ++tap)
      std::copy_n(taps + tap * depth(), depth(), first + tap * channels());
  }

  void add_row(int64_t row, const simd::Scalars& windows, float* sums, std::byte* work,
               int thread) const override {
    float* products = products_.in(work, thread);
    for (int64_t set = 0; set < sets_; ++set) {
      const float* weights = weights_.in(work) + (set * window_height() + row) * windows.columns;
      for (int64_t i = 0; i < windows.rows; ++i) {
        floats().dot_columns(windows.data + i * windows.row_stride, weights, window_width(),
                             channels(), products);
        float* to = sums + i * sums_stride() + set;
        for (int64_t j = 0; j < depth(); ++j) {
          for (int64_t group = 0; group < groups_; ++group)
            to[group * sets_] += products[group * depth() + j];
        }
      }
    }
  }

  int64_t groups_;
  int64_t sets_;
  WorkArray<float> weights_;
  WorkArray<float> products_;
};

}  // namespace

std::unique_ptr<Kernel> make_convolution(const Machine& machine, const Call& call) {
  constexpr int kLongestStride = 64;
  const Window across = call.parameters.as<WindowParameters>().axes[0];
  if (across.dilation != 1 || across.stride > kLongestStride) return nullptr;
  if (call.inputs[1].columns() == call.inputs[0].columns())
    return std::make_unique<FullConvolution>(machine, call);
  return std::make_unique<GroupedConvolution>(machine, call);
}

}  // namespace outboard::cpu
