find_package(benchmark QUIET)
if(benchmark_FOUND)
  add_executable(kernel_bench kernel_bench.cpp)
  target_link_libraries(kernel_bench PRIVATE outboard_runtime benchmark::benchmark)
endif()

add_executable(upscale_bench upscale_bench.cpp)
target_link_libraries(upscale_bench PRIVATE outboard_swin)
