find_package(CURL REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(nlohmann_json REQUIRED)
# Debian's CMake package for libzip also demands its command-line tools.
find_path(ZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)

outboard_layer(formats
  SOURCES file_kind.cpp gguf.cpp json.cpp mapped_file.cpp pickle.cpp pytorch.cpp safetensors.cpp
          scalar_types.cpp stored_tensor.cpp tensor_file.cpp zip_archive.cpp
  USES outboard_tensor)
target_include_directories(outboard_formats SYSTEM PRIVATE ${ZIP_INCLUDE_DIR})
target_link_libraries(outboard_formats PRIVATE nlohmann_json::nlohmann_json ${ZIP_LIBRARY})

outboard_layer(download SOURCES download.cpp http.cpp hub_cache.cpp USES outboard_formats)
target_link_libraries(outboard_download PRIVATE CURL::libcurl OpenSSL::Crypto)

add_subdirectory(pictures)
