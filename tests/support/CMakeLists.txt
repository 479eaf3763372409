# No GoogleTest here, and optimised: these handle much data.
add_library(outboard_test_support STATIC random_graph.cpp strict_device.cpp)
target_include_directories(outboard_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(outboard_test_support PUBLIC outboard_check)
target_compile_options(outboard_test_support PRIVATE -O2)
