add_subdirectory(frames)
add_subdirectory(layer_package)

outboard_test(models
  SOURCES generate_test.cpp random_model.cpp sequences_test.cpp
  USES outboard_rwkv outboard_loopback)

outboard_test(swin
  SOURCES swin/checkpoint_test.cpp swin/made_models.cpp swin/reference_test.cpp
          swin/upscaler_test.cpp
  USES outboard_swin outboard_pictures outboard_loopback outboard_sample_files)
target_compile_definitions(swin_test PRIVATE
  OUTBOARD_SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared")
