// Pixels, tiles and the queue, with models whose results are known.
#include <cstring>

#include "client/open_workspace.h"
#include "models/swin/frame.h"
#include "models/swin/made_models.h"
#include "models/swin/tiles.h"
#include "server/loopback.h"
#include "support/expect.h"

namespace outboard::swin {
namespace {

using Levels = std::vector<uint8_t>;

Levels repeated(const Levels& input, Size size, int scale) {
  Levels output;
  for (int64_t y = 0; y < size.height * scale; ++y) {
    for (int64_t x = 0; x < size.width * scale; ++x) {
      const uint8_t* pixel = &input[(y / scale * size.width + x / scale) * 3];
      for (int colour = 0; colour < 3; ++colour) output.push_back(pixel[colour]);
    }
  }
  return output;
}

Levels noise(Size size, unsigned seed = 1) {
  return random_bytes(size.width * size.height * 3, seed);
}

// Locally and through a server, where reads do not wait.
class Upscaling : public Loopback, public testing::WithParamInterface<bool> {
 protected:
  std::unique_ptr<Workspace> workspace =
      open_workspace(GetParam() ? address().text() : test_device());
  Model repeater{*workspace, MadeModel::repeating(2).file, Precision::f32};
};

INSTANTIATE_TEST_SUITE_P(Swin, Upscaling, testing::Bool(),
                         [](const auto& run) { return run.param ? "remote" : "local"; });

TEST_P(Upscaling, TakesAnySizeWithEachPictureQueuedBehindTheLast) {
  // More sizes than plans are kept, and some of them again.
  const std::vector<Size> sizes{{1, 1},   {1, 1},   {2, 1}, {1, 9},    {7, 8}, {8, 8},   {8, 8},
                                {1, 130}, {130, 3}, {3, 3}, {97, 100}, {5, 4}, {33, 17}, {1, 1}};
  const Model tripler(*workspace, MadeModel::repeating(3).file, Precision::fast);
  Upscaler upscaler(tripler, {.tile = kLeastTile});
  std::vector<Levels> outputs(sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Levels input = noise(sizes[i], i);
    outputs[i].resize(input.size() * 9);
    upscaler.submit(job_of(sizes[i], input, outputs[i]));
    if (i > 0) upscaler.finish();
  }
  upscaler.finish();
  for (size_t i = 0; i < sizes.size(); ++i)
    EXPECT_TRUE(outputs[i] == repeated(noise(sizes[i], i), sizes[i], 3)) << i;
}

TEST_P(Upscaling, ConvertsBetweenFormatsAndLeavesGapsAlone) {
  constexpr Size kSize{5, 3};
  constexpr int kAlpha = 77;
  constexpr uint8_t kGap = 0xAB;
  // Levels that both depths hold exactly: 16 bits repeat the byte.
  const auto picture = [&](const PixelLayout& layout, int scale, int alpha) {
    const Size size = kSize * scale;
    const Levels colours = repeated(noise(kSize), kSize, scale);
    const PixelFormat format = layout.format;
    Levels bytes(layout.span_bytes(size), kGap);
    for (int64_t i = 0; i < size.width * size.height; ++i) {
      uint8_t* pixel = &bytes[i / size.width * layout.pitch + i % size.width * format.bytes()];
      for (int sample = 0; sample < format.samples(); ++sample, pixel += format.bits / 8) {
        const int colour = format.channels == Channels::bgra ? 2 - sample : sample;
        std::memset(pixel, sample < 3 ? colours[3 * i + colour] : alpha, format.bits / 8);
      }
    }
    return bytes;
  };
  const std::vector<PixelFormat> formats{{Channels::rgb, 8},
                                         {Channels::rgba, 8},
                                         {Channels::bgra, 8},
                                         {Channels::rgb, 16},
                                         {Channels::bgra, 16}};
  Upscaler upscaler(repeater);
  for (const PixelFormat from : formats) {
    for (const PixelFormat to : formats) {
      const PixelLayout in{from, 46};
      const PixelLayout out{to, 90};
      const Levels input = picture(in, 1, kAlpha);
      const Levels expected = picture(out, 2, from.samples() == 4 ? kAlpha : 255);
      Levels output(expected.size(), kGap);
      Job job = job_of(kSize, input, output);
      job.input_layout = in;
      job.output_layout = out;
      upscaler.upscale(job);
      EXPECT_EQ(output, expected);

      const OwnedBuffer buffer(*workspace, 2048);
      const Region result = buffer.part(1026, output.size());
      Frame frame(repeater, kSize, {buffer.part(2, input.size()), in}, {result, out});
      workspace->fill(buffer.whole(), kGap);
      buffer.write(2, std::span(input));
      frame.launch();
      frame.check();
      const Bytes written = read_back(*workspace, result);
      EXPECT_EQ(std::memcmp(written.data(), expected.data(), expected.size()), 0);
    }
  }
}

TEST_P(Upscaling, KeepsSixteenBitsAndInterpolatesAlpha) {
  const std::vector<uint16_t> input{1, 30001, 65534, 0, 258, 2, 40000, 4000};
  std::vector<uint16_t> output(4 * input.size());
  const PixelLayout layout{{Channels::rgba, 16}};
  Upscaler(repeater).upscale({{2, 1},
                              std::as_bytes(std::span(input)),
                              layout,
                              std::as_writable_bytes(std::span(output)),
                              layout});
  output.resize(16);
  EXPECT_EQ(output, (std::vector<uint16_t>{1, 30001, 65534, 0, 1, 30001, 65534, 1000, 258, 2, 40000,
                                           3000, 258, 2, 40000, 4000}));
}

// This model sees less far than a margin, so nothing but rounding may differ.
TEST_P(Upscaling, TilesLeaveNoSeamsAndStayUnderTheirMemoryLimit) {
  constexpr Size kSize{171, 130};
  constexpr uint64_t kLimit = 7 << 20;
  const Model model(*workspace, MadeModel::doubling().file, Precision::f32);
  const Levels input = noise(kSize);
  Levels tiled(4 * input.size());
  Job job = job_of(kSize, input, tiled);
  std::vector<int64_t> left;
  job.progress = [&](int64_t done, int64_t total) { left.push_back(total - done); };
  const uint64_t used_before = workspace->memory().used_bytes;
  Upscaler upscaler(model, {.memory_bytes = kLimit});
  upscaler.upscale(job);
  EXPECT_LE(workspace->memory().used_bytes - used_before, kLimit);
  ASSERT_GT(upscaler.tiles(kSize), 2);
  EXPECT_EQ(left.size(), upscaler.tiles(kSize));
  EXPECT_EQ(left.back(), 0);
  ASSERT_EQ(Upscaler(model).tiles(kSize), 1);
  EXPECT_LE(largest_difference(tiled, upscaled(model, kSize, input)), 1);
}

TEST_P(Upscaling, ReportsAModelThatOverflows) {
  MadeModel made = MadeModel::doubling();
  made.fill("norm", 3e38F);
  for (const Precision precision : {Precision::fast, Precision::f32}) {
    const Model model(*workspace, made.file, precision);
    for (const Size size : {Size{3, 2}, Size{200, 2}}) {
      EXPECT_TRUE(check::refuses([&] { upscaled(model, size, noise(size), {.tile = kLeastTile}); },
                                 "the model overflowed"));
    }
    const OwnedBuffer buffer(*workspace, 64);
    Frame frame(model, {1, 1}, {buffer.part(0, 3)}, {buffer.part(16, 12)});
    frame.launch();
    EXPECT_TRUE(check::refuses([&] { frame.check(); }, "the model overflowed"));
  }
}

TEST_P(Upscaling, GoesOnAfterAPictureThatFails) {
  constexpr Size kSmall{9, 4};
  constexpr Size kWide{200, 4};
  const Levels input = noise(kWide);
  std::vector<Levels> outputs(4, Levels(4 * input.size()));
  const auto cancelled = [&](Size size) {
    Job job = job_of(size, input, outputs[3]);
    job.progress = [](int64_t, int64_t) { require(false, "cancelled"); };
    return job;
  };
  Upscaler upscaler(repeater, {.tile = kLeastTile});
  upscaler.submit(job_of(kSmall, input, outputs[0]));
  EXPECT_TRUE(check::refuses([&] { upscaler.submit(cancelled(kWide)); }, "cancelled"));
  upscaler.submit(cancelled(kSmall));
  upscaler.submit(job_of(kSmall, input, outputs[1]));
  upscaler.submit(job_of(kWide, input, outputs[2]));
  upscaler.finish();
  EXPECT_TRUE(check::refuses([&] { upscaler.finish(); }, "cancelled"));
  upscaler.finish();
  upscaler.finish();
  EXPECT_TRUE(check::refuses([&] { upscaler.finish(); }, "no picture"));
  const Levels small = repeated(input, kSmall, 2);
  EXPECT_TRUE(std::equal(small.begin(), small.end(), outputs[0].begin()));
  EXPECT_TRUE(std::equal(small.begin(), small.end(), outputs[1].begin()));
  EXPECT_TRUE(outputs[2] == repeated(input, kWide, 2));
}

TEST_P(Upscaling, RefusesWhatCannotWork) {
  const Levels input = noise({4, 4});
  Levels output(4 * input.size());
  Upscaler upscaler(repeater);
  const auto refuses = [&](Size size, PixelLayout layout, std::string_view words) {
    Job job = job_of(size, input, output);
    job.output_layout = layout;
    return check::refuses([&] { upscaler.upscale(job); }, words);
  };
  EXPECT_TRUE(refuses({0, 4}, {}, "each side must be 1 to"));
  EXPECT_TRUE(refuses({100000, 100000}, {}, "each side must be 1 to"));
  EXPECT_TRUE(refuses({4, 5}, {}, "the input has 48 bytes, and 4 x 5 pixels need 60"));
  EXPECT_TRUE(refuses({4, 4}, {.pitch = 25}, "the output has 192 bytes"));
  EXPECT_TRUE(refuses({4, 4}, {.pitch = 23}, "cannot be 23 bytes apart"));
  EXPECT_TRUE(refuses({4, 4}, {.pitch = INT64_MAX}, "overflows"));
  EXPECT_TRUE(refuses({4, 4}, {{Channels::rgb, 10}}, "8 or 16 bits"));
  EXPECT_TRUE(check::refuses([&] { Upscaler(repeater, {.tile = 64}); }, "at least 96"));
  EXPECT_TRUE(check::refuses([&] { upscaled(repeater, {4, 4}, input, {.memory_bytes = 1000}); },
                             "the smallest tile needs", ErrorCode::out_of_memory));
  const OwnedBuffer buffer(*workspace, 1024);
  EXPECT_TRUE(
      check::refuses([&] { Frame(repeater, {4, 4}, {buffer.part(0, 48)}, {buffer.part(64, 191)}); },
                     "the output has 191 bytes"));
}

// The server's pool cannot hold this tile, which shows only after the calls have returned.
TEST_F(Loopback, AnUpscalerOutlivesATileThatFindsNoMemory) {
  const auto workspace = open_workspace(address().text());
  const Model model(*workspace, MadeModel::repeating(2).file, Precision::f32);
  Upscaler upscaler(model, {.memory_bytes = 100 * kPoolBytes});
  const Levels input(size_t{3} << 20, 9);
  Levels output(4 * input.size());
  EXPECT_TRUE(check::refuses([&] { upscaler.upscale(job_of({1024, 1024}, input, output)); }, "",
                             ErrorCode::out_of_memory));
  upscaler.upscale(job_of({2, 2}, input, output));
  EXPECT_EQ(Levels(output.begin(), output.begin() + 48), Levels(48, 9));
}

testing::AssertionResult covers(const std::vector<TileSpan>& spans, int64_t length, int64_t side,
                                int64_t alignment) {
  int64_t next = 0;
  for (const TileSpan& span : spans) {
    const int64_t end = span.first_kept + span.count_kept;
    const bool good = span.first % alignment == 0 && span.first_kept == next && end > next &&
                      span.count == std::min(side, length - span.first) &&
                      (next == 0 ? span.first == 0 : next - span.first >= kTileMargin) &&
                      span.first + span.count - end >= (end == length ? 0 : kTileMargin);
    if (!good) return testing::AssertionFailure() << "at " << span.first << " of " << length;
    next = end;
  }
  return testing::AssertionResult(next == length);
}

TEST(SwinTiles, KeepEachPixelOnceAndFarFromACut) {
  std::mt19937 random(3);
  const auto between = [&](int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(random);
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const TileLimits limits{between(kLeastTile * kLeastTile, 300'000), between(kLeastTile, 900),
                            trial % 2 == 0 ? 8 : 32};
    const Size size{between(1, 1000), between(1, 1000)};
    const Size padded{round_up(size.width + 1, limits.alignment),
                      round_up(size.height, limits.alignment)};
    const Tiling tiles = plan_tiles(size, padded, limits);
    ASSERT_TRUE(covers(tiles.columns, size.width, tiles.tile.width, limits.alignment));
    ASSERT_TRUE(covers(tiles.rows, size.height, tiles.tile.height, limits.alignment));
    ASSERT_LE(tiles.tile.width * tiles.tile.height, limits.pixels);
    ASSERT_LE(std::max(tiles.tile.width, tiles.tile.height), limits.side);
    ASSERT_EQ(tiles.columns.back().first + tiles.tile.width, padded.width);
  }
  EXPECT_EQ(plan_tiles({1000, 300}, {1000, 304}, {200'000, 4096, 8}).tile, (Size{536, 304}));
}

}  // namespace
}  // namespace outboard::swin
