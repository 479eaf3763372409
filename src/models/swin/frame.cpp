#include "models/swin/frame.h"

#include <cmath>

#include "graph/builder.h"
#include "plan/plan.h"

namespace outboard::swin {
namespace {

constexpr int kAlpha = 3;

float full_level(PixelFormat format) { return format.bits == 8 ? UINT8_MAX : UINT16_MAX; }

// The nodes around the network.
class FrameGraph {
 public:
  FrameGraph(const Model& model, Size size, const DevicePixels& input, const DevicePixels& output)
      : model_(model),
        size_(size),
        from_(input.layout.format),
        to_(output.layout.format),
        input_(view_of(input, size, "input")),
        output_(view_of(output, size * model.scale(), "output")) {}

  Graph build(Size padded, BufferId checksum) {
    const ValueId result = cropped_rows(model_.apply(graph_, read_colours(padded)));
    add_up(result, checksum);
    write_colours(result);
    if (to_.samples() > kAlpha) write_alpha();
    return graph_.finish();
  }

 private:
  ValueId view_of(const DevicePixels& pixels, Size size, std::string_view role) {
    const PixelFormat format = pixels.layout.format;
    pixels.layout.require_room(size, pixels.region.bytes, role);
    const int64_t pitch = pixels.layout.row_pitch(size);
    return graph_.view(pixels.region.buffer, pixels.region.offset,
                       {format.bits == 8 ? Type::u8 : Type::u16,
                        {format.samples(), size.width, size.height, 1},
                        {format.bits / 8, format.bytes(), pitch, pitch}});
  }

  ValueId samples(ValueId pixels, int first, int count) {
    Layout part = graph_.layout(pixels);
    part.shape[0] = count;
    return graph_.subview(pixels, first * part.strides[0], part);
  }

  // One sample of each pixel, as [width, height].
  ValueId plane(ValueId pixels, int sample) {
    return graph_.permute(samples(pixels, sample, 1), {1, 2, 0, 3});
  }

  // The top left of a map without gaps in its rows, as [samples * width, height].
  ValueId rows_of(ValueId pixels, Size size) {
    const Layout map = graph_.layout(pixels);
    return graph_.subview(pixels, 0,
                          {map.type,
                           {map.columns() * size.width, size.height, 1, 1},
                           {map.strides[0], map.strides[2], map.strides[2], map.strides[2]}});
  }

  ValueId cropped_rows(ValueId map) { return rows_of(map, size_ * model_.scale()); }

  ValueId scaled(ValueId x, float factor) {
    return graph_.apply(Op::scale, {x}, Parameters::of(ScaleParameters{factor}));
  }

  // Between RGB floats and pixels, in either direction.
  void copy_colours(ValueId to, ValueId from, Channels channels) {
    const Shape shape = graph_.layout(to).shape;
    const Size size{shape[1], shape[2]};
    if (channels == Channels::rgb) {
      graph_.apply_into(rows_of(to, size), Op::copy, {rows_of(from, size)});
    } else if (channels == Channels::rgba) {
      graph_.apply_into(samples(to, 0, 3), Op::copy, {samples(from, 0, 3)});
    } else {
      for (int colour = 0; colour < 3; ++colour)
        graph_.apply_into(plane(to, colour), Op::copy, {plane(from, 2 - colour)});
    }
  }

  ValueId read_colours(Size padded) {
    ValueId colours = graph_.temporary(Type::f32, {3, size_.width, size_.height, 1});
    copy_colours(colours, input_, from_.channels);
    if (padded != size_) {
      PadParameters margins{.axes = {}, .border = Border::symmetric};
      margins.axes[1].after = static_cast<int32_t>(padded.width - size_.width);
      margins.axes[2].after = static_cast<int32_t>(padded.height - size_.height);
      colours = graph_.apply(Op::pad, {colours}, Parameters::of(margins));
    }
    return scaled(colours, 1 / full_level(from_));
  }

  // Rounding would hide NaN and infinity, while a sum keeps them.
  void add_up(ValueId rows, BufferId checksum) {
    const Parameters sum = Parameters::of(ReduceParameters{Reduction::sum});
    const ValueId of_rows = graph_.apply(Op::reduce, {rows}, sum);
    graph_.apply_into(graph_.view(checksum, 0, Layout::dense(Type::f32, {1, 1, 1, 1})), Op::reduce,
                      {graph_.reshape(of_rows, {graph_.layout(rows).rows(), 1, 1, 1})}, sum);
  }

  void write_colours(ValueId rows) {
    const Size size = size_ * model_.scale();
    const ValueId levels = scaled(rows, full_level(to_));
    copy_colours(output_, graph_.reshape(levels, {3, size.width, size.height, 1}), to_.channels);
  }

  void write_alpha() {
    const ValueId to = plane(output_, kAlpha);
    const ValueId alpha = graph_.temporary(Type::f32, graph_.layout(to).shape);
    if (from_.samples() > kAlpha) {
      const ValueId given = graph_.apply(Op::copy, {plane(input_, kAlpha)});
      graph_.apply_into(alpha, Op::resize, {scaled(given, full_level(to_) / full_level(from_))},
                        Parameters::of(ResizeParameters{Filter::linear}));
    } else {
      graph_.apply_into(alpha, Op::fill, {}, Parameters::of(FillParameters{full_level(to_)}));
    }
    graph_.apply_into(to, Op::copy, {alpha});
  }

  GraphBuilder graph_;
  const Model& model_;
  Size size_;
  PixelFormat from_;
  PixelFormat to_;
  ValueId input_;
  ValueId output_;
};

}  // namespace

Frame::Frame(const Model& model, Size size, const DevicePixels& input, const DevicePixels& output,
             Size padded)
    : model_(&model) {
  require_input_size(size);
  if (padded == Size{}) padded = {model.padded(size.width), model.padded(size.height)};
  FrameGraph graph(model, size, input, output);
  checksum_ = OwnedBuffer(model.workspace(), sizeof(float));
  plan_ = model.workspace().prepare(graph.build(padded, checksum_.id()));
}

void Frame::launch() { model_->workspace().run(plan_); }

void Frame::check() {
  float checksum = 0;
  read_checksum(checksum);
  model_->workspace().finish();
  check(*model_, checksum);
}

void Frame::read_checksum(float& checksum) {
  model_->workspace().read(checksum_.whole(), std::as_writable_bytes(std::span(&checksum, 1)));
}

void Frame::check(const Model& model, float checksum) {
  require(std::isfinite(checksum), "the model overflowed: its result holds NaN or infinity{}",
          model.precision() == Precision::fast ? "; try precision f32" : "");
}

// Plans a small frame in the way that stores the most, and never runs it. Each node is a fused step
// of its own: so every result is stored, and none in the place of its input.
uint64_t Frame::scratch_per_pixel(const Model& model) {
  constexpr Size kSample{128, 128};
  const DevicePixels nowhere{{UINT32_MAX, 0, UINT64_MAX}, {{Channels::rgba, 16}}};
  const Graph graph = FrameGraph(model, kSample, nowhere, nowhere).build(kSample, UINT32_MAX);
  const Pattern any_node{.id = 0, .branch = {{[](const Candidate&) { return true; }, true}}};
  const uint64_t bytes = make_plan(graph, {&any_node, 1}).scratch.bytes;
  // Another size may be placed less tightly, and a workspace takes an eighth more than it needs.
  return divide_up<uint64_t>(bytes + bytes / 4, kSample.width * kSample.height);
}

}  // namespace outboard::swin
