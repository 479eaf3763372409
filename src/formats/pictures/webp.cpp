#include <webp/decode.h>
#include <webp/encode.h>
#include <webp/mux.h>

#include <memory>

#include "base/error.h"
#include "formats/pictures/codecs.h"

namespace outboard::pictures {
namespace {

using Mux = std::unique_ptr<WebPMux, void (*)(WebPMux*)>;

WebPData as_webp_data(std::string_view bytes) {
  return {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

std::string copy_of(const WebPData& data) { return {data.bytes, data.bytes + data.size}; }

Mux open_mux(std::string_view bytes) {
  const WebPData data = as_webp_data(bytes);
  return {WebPMuxCreate(&data, 0), WebPMuxDelete};
}

// Walked here, since libwebp's readers ignore or refuse a chunk that the header's flags leave out.
std::string find_webp_chunk(std::string_view bytes, std::string_view name) {
  constexpr size_t kFileHeaderBytes = 12;
  constexpr size_t kChunkHeaderBytes = 8;
  for (size_t at = kFileHeaderBytes; at + kChunkHeaderBytes <= bytes.size();) {
    uint32_t length = 0;
    std::memcpy(&length, &bytes[at + 4], sizeof length);
    if (bytes.substr(at, 4) == name)
      return std::string(bytes.substr(at + kChunkHeaderBytes, length));
    at += kChunkHeaderBytes + length + length % 2;
  }
  return {};
}

void require_decoded(VP8StatusCode status) {
  if (status == VP8_STATUS_NOT_ENOUGH_DATA) refuse_cut_off();
  if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
  require(status == VP8_STATUS_OK, "the WebP is damaged");
}

std::string with_webp_profile(std::string_view bytes, std::string_view profile) {
  const Mux mux = open_mux(bytes);
  const WebPData chunk = as_webp_data(profile);
  WebPData whole{};
  const std::unique_ptr<WebPData, void (*)(WebPData*)> owner(&whole, WebPDataClear);
  require(mux && WebPMuxSetChunk(mux.get(), "ICCP", &chunk, 0) == WEBP_MUX_OK &&
              WebPMuxAssemble(mux.get(), &whole) == WEBP_MUX_OK,
          "libwebp cannot add the colour profile");
  return copy_of(whole);
}

}  // namespace

Stored decode_webp(std::string_view bytes, int64_t most_pixels) {
  // What follows the pixels, such as the orientation, must be there too.
  uint32_t length = 0;
  std::memcpy(&length, &bytes[4], sizeof length);
  if (bytes.size() - 8 < length) refuse_cut_off();

  const WebPData data = as_webp_data(bytes);
  WebPDecoderConfig config{};
  require(WebPInitDecoderConfig(&config) != 0, "libwebp is of another version");
  require_decoded(WebPGetFeatures(data.bytes, data.size, &config.input));
  const WebPBitstreamFeatures features = config.input;
  if (features.has_animation != 0) refuse_animation();
  require_pixels(features.width, features.height, most_pixels);

  // libwebp's own buffer is touched only as rows arrive, so a false header costs little.
  const std::unique_ptr<WebPDecBuffer, void (*)(WebPDecBuffer*)> owner(&config.output,
                                                                       WebPFreeDecBuffer);
  config.output.colorspace = features.has_alpha != 0 ? MODE_RGBA : MODE_RGB;
  require_decoded(WebPDecode(data.bytes, data.size, &config));
  Picture picture{config.output.width, config.output.height, features.has_alpha != 0 ? 4 : 3};
  const WebPRGBABuffer& rows = config.output.u.RGBA;
  picture.bytes.reserve(picture.height * picture.row_bytes());
  for (int64_t row = 0; row < picture.height; ++row) {
    const uint8_t* start = rows.rgba + row * rows.stride;
    picture.bytes.insert(picture.bytes.end(), start, start + picture.row_bytes());
  }
  picture.profile = find_webp_chunk(bytes, "ICCP");
  return {std::move(picture), find_webp_chunk(bytes, "EXIF")};
}

bool is_lossless_webp(std::string_view bytes) {
  constexpr int kLosslessFormat = 2;
  const WebPData data = as_webp_data(bytes);
  WebPBitstreamFeatures features{};
  return WebPGetFeatures(data.bytes, data.size, &features) == VP8_STATUS_OK &&
         features.format == kLosslessFormat;
}

std::string encode_webp(const Picture& picture, int quality) {
  WebPConfig config{};
  WebPPicture source{};
  require(WebPConfigInit(&config) != 0 && WebPPictureInit(&source) != 0,
          "libwebp is of another version");
  if (quality == kLosslessQuality) {
    constexpr int kEffort = 3;  // Of 9.
    WebPConfigLosslessPreset(&config, kEffort);
  } else {
    config.quality = static_cast<float>(quality);
    config.use_sharp_yuv = 1;
  }
  WebPMemoryWriter output{};
  const std::unique_ptr<WebPMemoryWriter, void (*)(WebPMemoryWriter*)> output_owner(
      &output, WebPMemoryWriterClear);
  const std::unique_ptr<WebPPicture, void (*)(WebPPicture*)> source_owner(&source, WebPPictureFree);
  source.use_argb = 1;
  source.width = static_cast<int>(picture.width);
  source.height = static_cast<int>(picture.height);
  source.writer = WebPMemoryWrite;
  source.custom_ptr = &output;
  const auto take = picture.has_alpha() ? WebPPictureImportRGBA : WebPPictureImportRGB;
  if (take(&source, picture.bytes.data(), static_cast<int>(picture.row_bytes())) == 0 ||
      WebPEncode(&config, &source) == 0) {
    require(source.error_code != VP8_ENC_ERROR_PARTITION0_OVERFLOW &&
                source.error_code != VP8_ENC_ERROR_PARTITION_OVERFLOW,
            "it has more detail than a lossy WebP holds: choose a quality of 100, or write a PNG");
    fail(ErrorCode::out_of_memory, "libwebp cannot encode it: error {}",
         static_cast<int>(source.error_code));
  }
  const std::string bytes = copy_of({output.mem, output.size});
  return picture.profile.empty() ? bytes : with_webp_profile(bytes, picture.profile);
}

}  // namespace outboard::pictures
