find_package(rapidcheck REQUIRED)
outboard_test(tensor
  SOURCES float16_test.cpp formats_test.cpp ggml_oracle_test.cpp layout_test.cpp
  USES outboard_tensor rapidcheck ${CMAKE_DL_LIBS})
target_compile_definitions(tensor_test PRIVATE
  OUTBOARD_DEFAULT_ASSETS="${PROJECT_SOURCE_DIR}/.cache")
