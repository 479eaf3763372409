#include "formats/pictures/files.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"
#include "formats/pictures/alpha.h"
#include "formats/pictures/codecs.h"
#include "formats/pictures/orientation.h"
#include "formats/pictures/profiles.h"

namespace outboard::pictures {
namespace {

using std::string_view_literals::operator""sv;

struct FormatFacts {
  std::string_view name;
  std::string_view extension;
  int64_t longest_side;
};

const FormatFacts& facts_of(Format format) {
  static constexpr std::array<FormatFacts, 3> kFacts{
      {{"PNG", ".png", kMostPixels}, {"JPEG", ".jpg", 65500}, {"WebP", ".webp", 16383}}};
  return kFacts[static_cast<size_t>(format)];
}

bool has_at(std::string_view bytes, size_t offset, std::string_view text) {
  return offset <= bytes.size() && bytes.substr(offset).starts_with(text);
}

// Empty unless it is a picture of a format that is not read here.
std::string_view foreign_format(std::string_view bytes) {
  struct Signature {
    size_t offset;
    std::string_view text;
    std::string_view name;
  };
  static constexpr std::array<Signature, 10> kSignatures{{{0, "GIF8", "GIF"},
                                                          {0, "II*\0"sv, "TIFF"},
                                                          {0, "MM\0*"sv, "TIFF"},
                                                          {4, "ftyphei", "HEIC"},
                                                          {4, "ftypmif1", "HEIF"},
                                                          {4, "ftypavi", "AVIF"},
                                                          {0, "\xff\x0a", "JPEG XL"},
                                                          {4, "JXL ", "JPEG XL"},
                                                          {4, "jP  ", "JPEG 2000"},
                                                          {0, "8BPS", "Photoshop"}}};
  for (const Signature& signature : kSignatures) {
    if (has_at(bytes, signature.offset, signature.text)) return signature.name;
  }
  return bytes.starts_with("BM") && has_at(bytes, 6, "\0\0\0\0"sv) ? "BMP" : "";
}

Stored decode_stored(std::string_view bytes, Notes& notes, int64_t most_pixels) {
  const std::optional<Format> format = format_by_content(bytes);
  if (format == Format::png) return decode_png(bytes, notes, most_pixels);
  if (format == Format::jpeg) return decode_jpeg(bytes, notes, most_pixels);
  if (format == Format::webp) return decode_webp(bytes, most_pixels);
  require(!bytes.empty(), "the file is empty");
  const std::string_view foreign = foreign_format(bytes);
  require(foreign.empty(), "its format is {}: convert it to PNG, JPEG or WebP", foreign);
  fail(ErrorCode::invalid_argument, "it is not a PNG, JPEG or WebP picture");
}

}  // namespace

std::optional<Format> format_by_extension(std::string_view extension) {
  std::string name(extension.substr(extension.starts_with('.') ? 1 : 0));
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  if (name == "png") return Format::png;
  if (name == "jpg" || name == "jpeg" || name == "jpe" || name == "jfif") return Format::jpeg;
  if (name == "webp") return Format::webp;
  return std::nullopt;
}

std::optional<Format> format_by_content(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG")) return Format::png;
  if (bytes.starts_with("\xff\xd8\xff")) return Format::jpeg;
  if (bytes.starts_with("RIFF") && has_at(bytes, 8, "WEBP")) return Format::webp;
  return std::nullopt;
}

std::string_view usual_extension(Format format) { return facts_of(format).extension; }

bool looks_like_picture(std::string_view bytes) {
  return format_by_content(bytes) || !foreign_format(bytes).empty();
}

void require_pixels(int64_t width, int64_t height, int64_t most_pixels) {
  require(width > 0 && height > 0, "it has no pixels");
  require(width <= most_pixels / height, "it claims {} x {} pixels, and the limit is {} in all",
          width, height, most_pixels);
}

void refuse_cut_off() { fail(ErrorCode::invalid_argument, "the file is cut off"); }

void refuse_animation() {
  fail(ErrorCode::invalid_argument, "it is an animation: split it into a picture for each frame");
}

Picture decode(std::string_view bytes, Notes& notes, int64_t most_pixels) {
  Stored stored = decode_stored(bytes, notes, most_pixels);
  return with_fitting_profile(upright(std::move(stored.picture), stored.exif), notes);
}

void require_room(Format format, int64_t width, int64_t height) {
  require(width > 0 && height > 0 && width <= kMostPixels / height,
          "the result would have {} x {} pixels, and the limit is {} in all", width, height,
          kMostPixels);
  const FormatFacts& facts = facts_of(format);
  require(std::max(width, height) <= facts.longest_side,
          "the result would have {} x {} pixels, and {} holds at most {} a side: write a PNG",
          width, height, facts.name, facts.longest_side);
}

int usual_quality(std::string_view original, Format format) {
  return format == Format::webp && is_lossless_webp(original) ? kLosslessQuality : kDefaultQuality;
}

std::string encode(Picture picture, Format format, Notes& notes, int quality) {
  require_room(format, picture.width, picture.height);
  if (format == Format::png) return encode_png(picture, notes);
  if (picture.bits > 8) {
    notes.push_back(fmt::format("{} holds 8 bits, so its 16 were rounded; PNG would keep them",
                                facts_of(format).name));
    picture = with_8_bits(std::move(picture));
  }
  if (format == Format::webp) return encode_webp(grey_as_srgb(std::move(picture), notes), quality);
  if (!is_opaque(picture)) {
    notes.emplace_back("JPEG holds no transparency, so it was put on white; PNG would keep it");
  }
  return encode_jpeg(on_white(std::move(picture)), quality);
}

}  // namespace outboard::pictures
