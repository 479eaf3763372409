# The fuzzer's seeds come from these too.
add_library(outboard_sample_files STATIC rwkv_samples.cpp writers.cpp)
target_include_directories(outboard_sample_files PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(outboard_sample_files SYSTEM PRIVATE ${ZIP_INCLUDE_DIR})
target_link_libraries(outboard_sample_files PUBLIC outboard_formats PRIVATE ${ZIP_LIBRARY})
target_compile_options(outboard_sample_files PRIVATE -O0)

outboard_test(formats
  SOURCES download_test.cpp readers_test.cpp rwkv_checkpoint_test.cpp rwkv_tokenizer_test.cpp
  USES outboard_rwkv_files outboard_sample_files)
target_compile_definitions(formats_test PRIVATE
  OUTBOARD_SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared")
