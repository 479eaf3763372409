add_executable(slow_link slow_link.cpp)
target_link_libraries(slow_link PRIVATE Threads::Threads)

set(assets ${PROJECT_SOURCE_DIR}/.cache)
if(DEFINED ENV{OUTBOARD_ASSETS})
  set(assets $ENV{OUTBOARD_ASSETS})
endif()
set(OUTBOARD_LLAMA_PREFIX ${assets}/llama CACHE PATH "An installed llama.cpp, for llama_drive")

if(EXISTS ${OUTBOARD_LLAMA_PREFIX}/include/llama.h AND EXISTS ${OUTBOARD_LLAMA_PREFIX}/lib/libllama.so)
  add_executable(llama_drive llama_drive.cpp)
  target_include_directories(llama_drive SYSTEM PRIVATE ${OUTBOARD_LLAMA_PREFIX}/include)
  target_link_directories(llama_drive PRIVATE ${OUTBOARD_LLAMA_PREFIX}/lib)
  target_link_libraries(llama_drive PRIVATE llama ggml ggml-base)
else()
  message(STATUS "No llama.cpp in ${OUTBOARD_LLAMA_PREFIX}, so llama_drive is not built")
endif()

include(${CMAKE_CURRENT_SOURCE_DIR}/kernels.cmake OPTIONAL)
