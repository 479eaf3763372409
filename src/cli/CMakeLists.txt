find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

outboard_layer(cli
  SOURCES
    bench.cpp bench_swap.cpp device_check.cpp devices.cpp engine_arguments.cpp generate.cpp
    handover.cpp link_arguments.cpp matmul_arguments.cpp matmul_server.cpp model_arguments.cpp
    numbers.cpp owner_step.cpp pair.cpp prompts.cpp run.cpp sampling_arguments.cpp serve.cpp
    server_tokens.cpp status.cpp table.cpp token.cpp writer.cpp
    upscale.cpp upscale_pictures.cpp upscale_report.cpp upscale_tasks.cpp upscale_video.cpp
    package.cpp package_run.cpp
  USES
    outboard_frames outboard_layer_package
    outboard_check outboard_client outboard_http_server outboard_matmul_server outboard_rwkv
    outboard_pictures outboard_server outboard_swin)
target_link_libraries(outboard_cli PRIVATE nlohmann_json::nlohmann_json)

add_executable(outboard main.cpp)
target_link_libraries(outboard PRIVATE outboard_cli CLI11::CLI11)
# These only parse options and print reports, and their headers take long to optimise.
set_source_files_properties(
  main.cpp bench.cpp bench_swap.cpp device_check.cpp devices.cpp status.cpp token.cpp writer.cpp
  upscale.cpp upscale_report.cpp
  package.cpp package_run.cpp
  PROPERTIES COMPILE_OPTIONS -O0)
