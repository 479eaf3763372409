#include <png.h>
#include <zlib.h>

#include <cmath>
#include <new>
#include <optional>

#include "base/error.h"
#include "formats/pictures/codecs.h"
#include "formats/pictures/profiles.h"

namespace outboard::pictures {
namespace {

[[noreturn]] void refuse_png(png_structp /*png*/, const char* message) {
  fail(ErrorCode::invalid_argument, "the PNG is damaged: {}", message);
}

// They concern chunks that the pixels do without. The one that matters, iCCP, is checked after.
void ignore_png_warning(png_structp /*png*/, const char* /*message*/) {}

template <bool Writes>
struct PngState {
  PngState()
      : png((Writes ? png_create_write_struct : png_create_read_struct)(
            PNG_LIBPNG_VER_STRING, nullptr, refuse_png, ignore_png_warning)),
        info(png_create_info_struct(png)) {
    if (png == nullptr) throw std::bad_alloc();
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // Ours have a better message.
    png_set_benign_errors(png, 1);
    // libpng refuses a few sRGB profiles that are everywhere, for a slightly wrong white point.
    png_set_option(png, PNG_SKIP_sRGB_CHECK_PROFILE, PNG_OPTION_ON);
  }
  PngState(const PngState&) = delete;
  PngState& operator=(const PngState&) = delete;
  ~PngState() {
    Writes ? png_destroy_write_struct(&png, &info) : png_destroy_read_struct(&png, &info, nullptr);
  }

  png_structp png;
  png_infop info;
};

// Which of these chunks libpng knows, and where it accepts them, depends on its version.
std::optional<std::string_view> find_png_chunk(std::string_view bytes, std::string_view name) {
  constexpr size_t kSignatureBytes = 8;
  constexpr size_t kFrameBytes = 12;
  for (size_t at = kSignatureBytes; at + kFrameBytes <= bytes.size();) {
    const size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(&bytes[at]));
    const std::string_view found = bytes.substr(at + 4, 4);
    if (found == name) return bytes.substr(at + 8, length);
    if (found == "IEND") break;
    at += kFrameBytes + length;
  }
  return std::nullopt;
}

void take_png_bytes(png_structp png, png_bytep target, size_t count) {
  std::string_view& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) refuse_cut_off();
  std::memcpy(target, rest.data(), count);
  rest.remove_prefix(count);
}

void append_png_bytes(png_structp png, png_bytep source, size_t count) {
  static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<char*>(source), count);
}

// gAMA and cHRM become a profile, which every output format can carry.
std::string profile_of_png_chunks(png_structp png, png_infop info, bool is_grey) {
  if (png_get_valid(png, info, PNG_INFO_sRGB) != 0) return {};
  ColourSpace space;
  double encoding = 0;
  // Many programs write 1 / 2.2 and mean sRGB.
  if (png_get_gAMA(png, info, &encoding) != 0 && std::abs(encoding * 2.2 - 1) > 0.01) {
    space.gamma = 1 / encoding;
  }
  auto& at = space.chromaticities;
  png_get_cHRM(png, info, &at[0], &at[1], &at[2], &at[3], &at[4], &at[5], &at[6], &at[7]);
  return profile_of(space, is_grey);
}

std::string read_png_profile(png_structp png, png_infop info, std::string_view bytes, bool is_grey,
                             Notes& notes) {
  png_charp name = nullptr;
  png_bytep profile = nullptr;
  png_uint_32 length = 0;
  int compression = 0;
  if (png_get_iCCP(png, info, &name, &compression, &profile, &length) != 0) {
    return {reinterpret_cast<const char*>(profile), length};
  }
  if (find_png_chunk(bytes, "iCCP")) notes.emplace_back(kUnusableProfile);
  constexpr std::string_view kCodePointsOfSrgb = "\x01\x0d";
  if (!find_png_chunk(bytes, "cICP").value_or(kCodePointsOfSrgb).starts_with(kCodePointsOfSrgb)) {
    notes.emplace_back("its colour space is given by a cICP chunk, which was left out");
  }
  return profile_of_png_chunks(png, info, is_grey);
}

}  // namespace

Stored decode_png(std::string_view bytes, Notes& notes, int64_t most_pixels) {
  const PngState<false> state;
  png_structp png = state.png;
  png_infop info = state.info;
  std::string_view rest = bytes;
  png_set_read_fn(png, &rest, take_png_bytes);
  png_read_info(png, info);
  Picture picture{png_get_image_width(png, info), png_get_image_height(png, info)};
  require_pixels(picture.width, picture.height, most_pixels);
  constexpr size_t kBestDeflateRatio = 1032;
  if (png_get_rowbytes(png, info) * picture.height / kBestDeflateRatio > rest.size()) {
    refuse_cut_off();
  }
  const std::string_view frames = find_png_chunk(bytes, "acTL").value_or("");
  if (!frames.empty() && !frames.starts_with({"\0\0\0\1", 4})) refuse_animation();

  png_set_expand(png);
  png_set_swap(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  picture.channels = png_get_channels(png, info);
  picture.bits = png_get_bit_depth(png, info);
  // Memory is touched only as rows arrive, so a false header costs little.
  picture.bytes.reserve(picture.height * picture.row_bytes());
  for (int pass = 0; pass < passes; ++pass) {
    for (int64_t row = 0; row < picture.height; ++row) {
      if (pass == 0) picture.bytes.resize((row + 1) * picture.row_bytes());
      png_read_row(png, &picture.bytes[row * picture.row_bytes()], nullptr);
    }
  }
  png_read_end(png, nullptr);
  picture.profile = read_png_profile(png, info, bytes, picture.colours() == 1, notes);
  return {std::move(picture), std::string(find_png_chunk(bytes, "eXIf").value_or(""))};
}

std::string encode_png(const Picture& picture, Notes& notes) {
  const PngState<true> state;
  png_structp png = state.png;
  png_infop info = state.info;
  std::string bytes;
  png_set_write_fn(png, &bytes, append_png_bytes, [](png_structp) {});
  const int type = (picture.colours() == 3 ? PNG_COLOR_MASK_COLOR : 0) |
                   (picture.has_alpha() ? PNG_COLOR_MASK_ALPHA : 0);
  png_set_IHDR(png, info, picture.width, picture.height, picture.bits, type, PNG_INTERLACE_NONE,
               PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  if (!picture.profile.empty()) {
    png_set_iCCP(png, info, "ICC profile", PNG_COMPRESSION_TYPE_BASE,
                 reinterpret_cast<png_const_bytep>(picture.profile.data()), picture.profile.size());
    if (png_get_valid(png, info, PNG_INFO_iCCP) == 0) notes.emplace_back(kUnusableProfile);
  }
  // A network's output seldom repeats itself, so searching it for matches only costs time.
  png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_PAETH);
  png_set_compression_strategy(png, Z_RLE);
  png_write_info(png, info);
  png_set_swap(png);
  for (int64_t row = 0; row < picture.height; ++row) {
    png_write_row(png, &picture.bytes[row * picture.row_bytes()]);
  }
  png_write_end(png, nullptr);
  return bytes;
}

}  // namespace outboard::pictures
