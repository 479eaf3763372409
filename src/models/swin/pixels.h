// How the pixels that go into an upscaler, and come out of it, lie in memory.
#pragma once

#include <cstdint>
#include <string_view>

namespace outboard::swin {

struct Size {
  int64_t width = 0;
  int64_t height = 0;

  Size operator*(int64_t factor) const { return {width * factor, height * factor}; }
  bool operator==(const Size&) const = default;
};

/// The model sees colours alone. Alpha is interpolated, and is opaque if the input has none.
enum class Channels : uint8_t { rgb, rgba, bgra };

struct PixelFormat {
  Channels channels = Channels::rgb;
  int bits = 8;  ///< Of a sample: 8, or 16 in the machine's byte order.

  int samples() const { return channels == Channels::rgb ? 3 : 4; }
  int64_t bytes() const { return samples() * bits / 8; }
  bool operator==(const PixelFormat&) const = default;
};

/// Rows from the top down.
struct PixelLayout {
  PixelFormat format;
  int64_t pitch = 0;  ///< Bytes from one row to the next; 0 for rows without gaps.

  int64_t row_pitch(Size size) const { return pitch != 0 ? pitch : size.width * format.bytes(); }
  /// From the first pixel to the end of the last. Throws for an impossible size, format or pitch.
  uint64_t span_bytes(Size size) const;
  /// Throws unless such a picture fits in `bytes`. The message calls it "the `role`".
  void require_room(Size size, uint64_t bytes, std::string_view role) const;
};

/// Of a picture's width and height, before it is scaled.
inline constexpr int64_t kMaxSide = 1 << 16;
inline constexpr int kMaxScale = 8;

/// Throws unless each side is 1 to kMaxSide.
void require_input_size(Size size);

}  // namespace outboard::swin
