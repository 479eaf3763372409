# The CUDA module, lib/liboutboard-cuda.so. It needs only the NVIDIA driver at run time.

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  if(OUTBOARD_CUDA STREQUAL "AUTO")
    message(STATUS "nvcc was not found: building without GPU support")
    return()
  endif()
  message(FATAL_ERROR "OUTBOARD_CUDA is on, but nvcc was not found: put it on PATH or set CUDACXX")
endif()

# Code for 8.0 runs on all of Ampere and Ada, and the PTX for 9.0 on everything newer.
set(OUTBOARD_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "GPU generations to compile for")
set(CMAKE_CUDA_ARCHITECTURES ${OUTBOARD_CUDA_ARCHITECTURES})
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)
# CMake 3.25 does not know nvcc's flag for C++20, so it is given by hand.
set(CMAKE_CUDA_STANDARD_DEFAULT "")
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_FLAGS_RELEASE "-O2 -DNDEBUG")
set(cuda_options -std=c++20 --expt-relaxed-constexpr)
if(OUTBOARD_WERROR)
  list(APPEND cuda_options -Werror=all-warnings)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")

# Warpgroup instructions exist on exactly one generation.
add_library(outboard_hopper OBJECT kernels/matmul_hopper.cu)
target_include_directories(outboard_hopper PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(outboard_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
target_compile_options(outboard_hopper PRIVATE -gencode=arch=compute_90a,code=sm_90a)

add_library(outboard-cuda MODULE
  kernels/attention_flash.cu kernels/attention_plain.cu kernels/elementwise.cu kernels/heads.cu
  kernels/matmul.cpp kernels/matmul_mma.cu kernels/matmul_plain.cu kernels/matmul_staging.cu
  kernels/matvec.cu kernels/move.cu kernels/pack.cu kernels/rowwise.cu
  lowering/elementwise.cpp lowering/lowering.cpp lowering/products.cpp lowering/rows.cpp
  runtime/api.cpp runtime/gpu_device.cpp runtime/gpu_program.cpp runtime/gpu_stream.cpp
  runtime/module.cpp runtime/staging.cpp)
target_link_libraries(outboard-cuda PRIVATE outboard_hopper outboard_plan CUDA::cudart_static)
target_link_options(outboard-cuda PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
