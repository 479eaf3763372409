find_package(PNG 1.6 REQUIRED)
find_package(JPEG REQUIRED)
# Debian has no CMake packages for these.
find_path(WEBP_INCLUDE_DIR webp/mux.h REQUIRED)
find_library(WEBP_LIBRARY webp REQUIRED)
find_library(WEBP_MUX_LIBRARY webpmux REQUIRED)
find_path(LCMS_INCLUDE_DIR lcms2.h REQUIRED)
find_library(LCMS_LIBRARY lcms2 REQUIRED)

# Apart, so that nothing else links the codecs.
outboard_layer(pictures
  SOURCES alpha.cpp files.cpp jpeg.cpp orientation.cpp picture.cpp png.cpp profiles.cpp scores.cpp
          webp.cpp
  USES outboard_base)
target_include_directories(outboard_pictures SYSTEM PRIVATE ${WEBP_INCLUDE_DIR} ${LCMS_INCLUDE_DIR})
target_link_libraries(outboard_pictures
  PRIVATE PNG::PNG JPEG::JPEG ${WEBP_MUX_LIBRARY} ${WEBP_LIBRARY} ${LCMS_LIBRARY})
