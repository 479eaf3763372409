# The table of kernel cases and its runner. No GoogleTest here, and optimised: it handles much data.
add_library(outboard_check STATIC
  checker.cpp compare.cpp random_graph.cpp scene.cpp strict_device.cpp
  cases/attention.cpp cases/cases.cpp cases/elementwise.cpp cases/layers.cpp cases/matmul.cpp
  cases/move.cpp cases/rowwise.cpp)
target_include_directories(outboard_check PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(outboard_check PUBLIC outboard_runtime)
target_compile_options(outboard_check PRIVATE -O2)
