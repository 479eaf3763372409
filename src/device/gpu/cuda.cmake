# The CUDA module. It needs only the NVIDIA driver at run time, and uses cuBLAS if that is there.

if(CMAKE_CUDA_COMPILER)
  set(candidates ${CMAKE_CUDA_COMPILER})
elseif(DEFINED ENV{CUDACXX})
  set(candidates $ENV{CUDACXX})
else()
  # A distribution's old toolkit on PATH must not hide a newer one from NVIDIA.
  set(candidates nvcc $ENV{CUDA_PATH}/bin/nvcc /usr/local/cuda/bin/nvcc)
endif()
if(CMAKE_CUDA_HOST_COMPILER)
  set(host_compiler -ccbin=${CMAKE_CUDA_HOST_COMPILER})
elseif(DEFINED ENV{CUDAHOSTCXX})
  set(host_compiler -ccbin=$ENV{CUDAHOSTCXX})
endif()
separate_arguments(user_flags UNIX_COMMAND "$ENV{CUDAFLAGS} ${CMAKE_CUDA_FLAGS}")

set(complaint "nvcc was not found: put it on PATH or set CUDACXX")
foreach(candidate IN LISTS candidates)
  unset(nvcc)
  find_program(nvcc ${candidate} NO_CACHE)
  if(nvcc)
    # Toolkits before 12 know neither of these flags.
    outboard_try_kernel(complaint cuda_fp16.h
      ${nvcc} ${host_compiler} ${user_flags} -std=c++20 -gencode=arch=compute_90a,code=sm_90a)
    if(NOT complaint)
      break()
    endif()
    string(PREPEND complaint "CUDA 12 or later is needed, and ")
  endif()
endforeach()
if(complaint)
  outboard_give_up(CUDA "${complaint}")
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${nvcc} CACHE FILEPATH "CUDA compiler" FORCE)
endif()

# Code for 8.0 runs on all of Ampere and Ada, and the PTX for 9.0 on everything newer.
set(OUTBOARD_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "GPU generations to compile for")
set(CMAKE_CUDA_ARCHITECTURES ${OUTBOARD_CUDA_ARCHITECTURES})
enable_language(CUDA)
find_package(CUDAToolkit 12 QUIET)
if(NOT TARGET CUDA::cudart_static)
  outboard_give_up(CUDA "the libraries that belong to ${nvcc} were not found")
endif()
# CMake 3.25 does not know nvcc's flag for C++20, so it is given by hand.
set(CMAKE_CUDA_STANDARD_DEFAULT "")
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_FLAGS_RELEASE "-O2 -DNDEBUG")
set(cuda_options -std=c++20 --expt-relaxed-constexpr)
if(OUTBOARD_WERROR)
  list(APPEND cuda_options -Werror=all-warnings)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")

outboard_gpu_module(cuda ${kernel_sources} runtime/blas_cuda.cpp runtime/vendor_cuda.cpp)
target_link_libraries(outboard-cuda PRIVATE CUDA::cudart_static)
set_target_properties(outboard-cuda PROPERTIES INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})  # For cuBLAS.
set(kernel_compiler ${CMAKE_CUDA_COMPILER} ${host_compiler} ${user_flags} ${cuda_options})
set_target_properties(outboard-cuda PROPERTIES KERNEL_COMPILER "${kernel_compiler}")  # For examples.
if(OUTBOARD_GPU_EMULATE_AMD)
  target_compile_definitions(outboard-cuda PRIVATE OUTBOARD_GPU_EMULATE_AMD)
  target_sources(outboard-cuda PRIVATE kernels/matmul_without_hopper.cpp)
  return()
endif()

# Warpgroup instructions exist on exactly one generation.
add_library(outboard_hopper OBJECT
  kernels/attention_hopper.cu kernels/maps_hopper.cu kernels/matmul_hopper.cu)
target_include_directories(outboard_hopper PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(outboard_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
target_compile_options(outboard_hopper PRIVATE -gencode=arch=compute_90a,code=sm_90a)
target_link_libraries(outboard-cuda PRIVATE outboard_hopper)
