# An ordinary build makes the seeds, and only compiles the targets, so that they stay current.
foreach(target fuzz_graph fuzz_messages fuzz_model_files)
  if(OUTBOARD_FUZZ)
    add_executable(${target} ${target}.cpp)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${target} OBJECT ${target}.cpp)
    target_compile_options(${target} PRIVATE -O0)
  endif()
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
endforeach()
target_link_libraries(fuzz_graph PRIVATE outboard_wire)
target_link_libraries(fuzz_messages PRIVATE outboard_wire)
target_link_libraries(fuzz_model_files
  PRIVATE outboard_layer_package_files outboard_pictures outboard_rwkv_files)

if(NOT OUTBOARD_FUZZ)
  add_executable(fuzz_seeds fuzz_seeds.cpp)
  target_compile_options(fuzz_seeds PRIVATE -O0)
  target_link_libraries(fuzz_seeds PRIVATE
    outboard_example_packages outboard_pictures outboard_sample_files outboard_test_support
    outboard_wire)
endif()
