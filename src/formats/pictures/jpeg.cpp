#include <array>
#include <cstdio>  // jpeglib.h needs it first.
#include <cstdlib>
#include <memory>

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/error.h"
#include "formats/pictures/codecs.h"
#include "formats/pictures/profiles.h"

namespace outboard::pictures {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr int kProfileMarker = JPEG_APP0 + 2;

[[noreturn]] void refuse_jpeg(j_common_ptr state) {
  if (state->err->msg_code == JWRN_JPEG_EOF) refuse_cut_off();
  std::array<char, JMSG_LENGTH_MAX> message{};
  state->err->format_message(state, message.data());
  fail(ErrorCode::invalid_argument, "the JPEG is damaged or of a rare kind: {}", message.data());
}

void note_once(j_common_ptr state, std::string_view note) {
  Notes& notes = *static_cast<Notes*>(state->client_data);
  if (notes.empty() || notes.back() != note) notes.emplace_back(note);
}

// For missing or broken data libjpeg only warns, and makes up grey blocks.
void judge_jpeg_warning(j_common_ptr state, int level) {
  if (level >= 0) return;
  switch (state->err->msg_code) {
    case JWRN_ADOBE_XFORM:
    case JWRN_JFIF_MAJOR:
    case JWRN_NOT_SEQUENTIAL: return;
    case JWRN_EXTRANEOUS_DATA:  // Some cameras pad their files so.
      return note_once(state, "it holds stray bytes, so look at the result for damage");
    case JWRN_BOGUS_ICC: return note_once(state, kUnusableProfile);
    default: refuse_jpeg(state);
  }
}

// Each scan is a pass over the whole picture, and may take only a few bytes of the file.
void limit_jpeg_scans(j_common_ptr state) {
  constexpr int kMostScans = 100;
  require(reinterpret_cast<j_decompress_ptr>(state)->input_scan_number <= kMostScans,
          "the JPEG has more than {} scans", kMostScans);
}

template <typename Struct>
struct JpegState {
  JpegState() {
    jpeg.err = jpeg_std_error(&errors);
    errors.error_exit = refuse_jpeg;
  }
  JpegState(const JpegState&) = delete;
  JpegState& operator=(const JpegState&) = delete;
  ~JpegState() { jpeg_destroy(reinterpret_cast<j_common_ptr>(&jpeg)); }

  jpeg_error_mgr errors{};
  Struct jpeg{};
};

std::string exif_of_jpeg(const jpeg_decompress_struct& jpeg) {
  for (const auto* marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view text(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (marker->marker == kExifMarker && text.starts_with("Exif")) return std::string(text);
  }
  return {};
}

std::string profile_of_jpeg(jpeg_decompress_struct& jpeg) {
  JOCTET* bytes = nullptr;
  unsigned length = 0;
  if (jpeg_read_icc_profile(&jpeg, &bytes, &length) == FALSE) return {};
  const std::unique_ptr<JOCTET, void (*)(void*)> owner(bytes, std::free);
  return {reinterpret_cast<const char*>(bytes), length};
}

// jpeg_mem_dest cannot be freed safely after an error.
struct JpegOutput : jpeg_destination_mgr {
  JpegOutput()
      : jpeg_destination_mgr{nullptr, 0, [](j_compress_ptr jpeg) { grow(jpeg); }, grow,
                             [](j_compress_ptr) {}} {}

  static boolean grow(j_compress_ptr jpeg) {
    constexpr size_t kStep = 1 << 16;
    auto& self = *static_cast<JpegOutput*>(jpeg->dest);
    self.bytes.append(kStep, '\0');
    self.next_output_byte = reinterpret_cast<JOCTET*>(&self.bytes[self.bytes.size() - kStep]);
    self.free_in_buffer = kStep;
    return TRUE;
  }

  std::string bytes;
};

}  // namespace

Stored decode_jpeg(std::string_view bytes, Notes& notes, int64_t most_pixels) {
  jpeg_progress_mgr progress{limit_jpeg_scans};
  JpegState<jpeg_decompress_struct> state;
  jpeg_decompress_struct& jpeg = state.jpeg;
  state.errors.emit_message = judge_jpeg_warning;
  jpeg_create_decompress(&jpeg);
  jpeg.client_data = &notes;
  jpeg.progress = &progress;
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  for (const int marker : {kExifMarker, kProfileMarker}) jpeg_save_markers(&jpeg, marker, 0xffff);
  jpeg_read_header(&jpeg, TRUE);
  require_pixels(jpeg.image_width, jpeg.image_height, most_pixels);
  require(jpeg.out_color_space != JCS_UNKNOWN, "the JPEG is neither grey, RGB nor CMYK");

  Stored stored{{jpeg.image_width, jpeg.image_height, jpeg.num_components}, exif_of_jpeg(jpeg)};
  Picture& picture = stored.picture;
  picture.profile = profile_of_jpeg(jpeg);
  jpeg_start_decompress(&jpeg);
  // Memory is touched only as rows arrive, so a false header costs little.
  picture.bytes.reserve(picture.height * picture.row_bytes());
  for (int64_t row = 0; row < picture.height; ++row) {
    picture.bytes.resize((row + 1) * picture.row_bytes());
    JSAMPROW target = &picture.bytes[row * picture.row_bytes()];
    jpeg_read_scanlines(&jpeg, &target, 1);
  }
  jpeg_finish_decompress(&jpeg);
  if (jpeg.out_color_space == JCS_CMYK) picture = inverted_cmyk_as_srgb(picture, notes);
  return stored;
}

std::string encode_jpeg(const Picture& picture, int quality) {
  JpegOutput output;
  JpegState<jpeg_compress_struct> state;
  jpeg_compress_struct& jpeg = state.jpeg;
  jpeg_create_compress(&jpeg);
  jpeg.dest = &output;
  jpeg.image_width = picture.width;
  jpeg.image_height = picture.height;
  jpeg.input_components = picture.channels;
  jpeg.in_color_space = picture.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, quality, TRUE);
  // By default colour is stored at half the resolution, which would undo its upscaling.
  jpeg.comp_info[0].h_samp_factor = jpeg.comp_info[0].v_samp_factor = 1;
  jpeg_start_compress(&jpeg, TRUE);
  if (!picture.profile.empty()) {
    jpeg_write_icc_profile(&jpeg, reinterpret_cast<const JOCTET*>(picture.profile.data()),
                           picture.profile.size());
  }
  for (int64_t row = 0; row < picture.height; ++row) {
    auto* source = const_cast<JSAMPROW>(&picture.bytes[row * picture.row_bytes()]);
    jpeg_write_scanlines(&jpeg, &source, 1);
  }
  jpeg_finish_compress(&jpeg);
  output.bytes.resize(output.bytes.size() - output.free_in_buffer);
  return std::move(output.bytes);
}

}  // namespace outboard::pictures
