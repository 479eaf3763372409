#include "formats/pictures/profiles.h"

#include <lcms2.h>

#include <algorithm>
#include <cmath>
#include <memory>

namespace outboard::pictures {
namespace {

using Profile = std::unique_ptr<void, cmsBool (*)(cmsHPROFILE)>;

Profile own_profile(cmsHPROFILE profile) { return {profile, cmsCloseProfile}; }

// Null if it is none.
Profile open_profile(std::string_view bytes) {
  return own_profile(bytes.empty() ? nullptr : cmsOpenProfileFromMem(bytes.data(), bytes.size()));
}

// Writes the colours of `target`. False if the source's profile does not serve.
bool convert_to_srgb(const Picture& source, cmsUInt32Number layout, Picture& target) {
  const Profile from = open_profile(source.profile);
  const Profile to = own_profile(cmsCreate_sRGBProfile());
  if (!from || !to) return false;
  const std::unique_ptr<void, void (*)(cmsHTRANSFORM)> transform(
      cmsCreateTransform(from.get(), layout, to.get(),
                         target.has_alpha() ? TYPE_RGBA_8 : TYPE_RGB_8,
                         INTENT_RELATIVE_COLORIMETRIC, cmsFLAGS_BLACKPOINTCOMPENSATION),
      cmsDeleteTransform);
  if (!transform) return false;
  cmsDoTransform(transform.get(), source.bytes.data(), target.bytes.data(), source.pixels());
  return true;
}

}  // namespace

std::string profile_of(const ColourSpace& space, bool is_grey) {
  const auto& at = space.chromaticities;
  const auto is_close = [](double left, double right) { return std::abs(left - right) < 0.002; };
  if (!space.gamma && (is_grey || std::ranges::equal(at, ColourSpace().chromaticities, is_close))) {
    return {};
  }
  constexpr int kSrgbCurveType = 4;
  constexpr std::array kSrgbCurve{2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045};
  const std::unique_ptr<cmsToneCurve, void (*)(cmsToneCurve*)> curve(
      space.gamma ? cmsBuildGamma(nullptr, *space.gamma)
                  : cmsBuildParametricToneCurve(nullptr, kSrgbCurveType, kSrgbCurve.data()),
      cmsFreeToneCurve);
  const std::array curves{curve.get(), curve.get(), curve.get()};
  const cmsCIExyY white{at[0], at[1], 1};
  const cmsCIExyYTRIPLE primaries{{at[2], at[3], 1}, {at[4], at[5], 1}, {at[6], at[7], 1}};
  const Profile profile =
      own_profile(is_grey ? cmsCreateGrayProfile(cmsD50_xyY(), curve.get())
                          : cmsCreateRGBProfile(&white, &primaries, curves.data()));
  cmsUInt32Number length = 0;
  if (!profile || cmsSaveProfileToMem(profile.get(), nullptr, &length) == 0) return {};
  std::string bytes(length, '\0');
  cmsSaveProfileToMem(profile.get(), bytes.data(), &length);
  return bytes;
}

Picture with_fitting_profile(Picture picture, Notes& notes) {
  if (picture.profile.empty()) return picture;
  const Profile profile = open_profile(picture.profile);
  const auto describes = [&](cmsColorSpaceSignature space) {
    return profile && cmsGetColorSpace(profile.get()) == space;
  };
  if (describes(cmsSigRgbData)) {
    const int channels = picture.has_alpha() ? 4 : 3;
    return with_channels(std::move(picture), channels);
  }
  if (picture.colours() != 1 || !describes(cmsSigGrayData)) {
    notes.emplace_back(kUnusableProfile);
    picture.profile.clear();
  }
  return picture;
}

Picture grey_as_srgb(Picture picture, Notes& notes) {
  if (picture.colours() != 1) return picture;
  Picture result = with_channels(picture, picture.channels + 2);
  if (picture.profile.empty()) return result;
  result.profile.clear();
  const bool converted =
      convert_to_srgb(picture, picture.has_alpha() ? TYPE_GRAYA_8 : TYPE_GRAY_8, result);
  notes.emplace_back(converted
                         ? "the format has no grey, so it was converted by its profile to sRGB"
                         : kUnusableProfile);
  return result;
}

Picture inverted_cmyk_as_srgb(const Picture& inks, Notes& notes) {
  Picture result = Picture::blank(inks.width, inks.height, 3, 8);
  if (convert_to_srgb(inks, TYPE_CMYK_8_REV, result)) {
    notes.emplace_back("its CMYK was converted by its profile to sRGB");
    return result;
  }
  notes.emplace_back("its CMYK has no usable profile, so the RGB colours are approximate");
  for (int64_t pixel = 0; pixel < inks.pixels(); ++pixel) {
    for (int colour = 0; colour < 3; ++colour) {
      result.set_sample(pixel, colour,
                        (inks.sample(pixel, colour) * inks.sample(pixel, 3) + 127) / 255);
    }
  }
  return result;
}

}  // namespace outboard::pictures
