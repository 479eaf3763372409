outboard_layer(base
  SOURCES error.cpp file.cpp log.cpp paths.cpp size.cpp text.cpp thread_pool.cpp
          user_folders.cpp version.cpp
  USES fmt::fmt Threads::Threads)
target_link_libraries(outboard_base PRIVATE spdlog::spdlog ${CMAKE_DL_LIBS})
set_source_files_properties(version.cpp PROPERTIES
  COMPILE_DEFINITIONS OUTBOARD_VERSION="${PROJECT_VERSION}")

# Apart, so that the GPU modules need no OpenSSL.
find_package(OpenSSL 3 REQUIRED)
outboard_layer(hash SOURCES hash.cpp USES outboard_base OpenSSL::Crypto)
