add_executable(slow_link slow_link.cpp)
target_link_libraries(slow_link PRIVATE Threads::Threads)

set(OUTBOARD_LLAMA_PREFIX ${outboard_assets}/llama CACHE PATH "An installed llama.cpp, for llama_drive")

if(EXISTS ${OUTBOARD_LLAMA_PREFIX}/include/llama.h AND EXISTS ${OUTBOARD_LLAMA_PREFIX}/lib/libllama.so)
  foreach(program llama_drive product_bench)
    add_executable(${program} ${program}.cpp)
    target_include_directories(${program} SYSTEM PRIVATE ${OUTBOARD_LLAMA_PREFIX}/include)
    target_link_directories(${program} PRIVATE ${OUTBOARD_LLAMA_PREFIX}/lib)
    target_link_libraries(${program} PRIVATE ggml ggml-base)
  endforeach()
  target_link_libraries(llama_drive PRIVATE llama)
else()
  message(STATUS "No llama.cpp in ${OUTBOARD_LLAMA_PREFIX}, so llama_drive and product_bench are not built")
endif()

include(${CMAKE_CURRENT_SOURCE_DIR}/kernels.cmake OPTIONAL)
