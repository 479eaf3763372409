# Optimised, since it runs whole layers.
add_library(outboard_host_kernels STATIC host_kernels.cpp)
target_include_directories(outboard_host_kernels PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(outboard_host_kernels PUBLIC outboard_example_packages)

outboard_test(layer_package
  SOURCES examples_test.cpp executor_test.cpp plan_test.cpp reader_test.cpp
  USES outboard_host_kernels outboard_layer_package outboard_test_support)

# For test_package_command.py.
add_custom_target(tested_packages ALL)
add_dependencies(tested_packages example_packages)
