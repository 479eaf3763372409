find_package(OpenSSL 3 REQUIRED)

outboard_layer(layer_package_files
  SOURCES
    code_file.cpp launch_plan.cpp launch_settings.cpp manifest.cpp network.cpp package.cpp
    preset.cpp
  USES outboard_formats outboard_hash)
target_link_libraries(outboard_layer_package_files PRIVATE OpenSSL::Crypto)

outboard_layer(layer_package
  SOURCES executor.cpp guarded_memory.cpp pipeline.cpp
  USES outboard_layer_package_files outboard_runtime)
