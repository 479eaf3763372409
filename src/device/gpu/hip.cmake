# The HIP module. It needs ROCm's runtime at run time, and uses rocBLAS if that is there.
# CMake's own HIP language cannot use Debian's packages before CMake 4, so clang is called by hand.

set(OUTBOARD_HIP_ARCHITECTURES "" CACHE STRING
  "AMD targets to compile for, such as gfx906;gfx1100 (default: the installed cards)")

find_program(hipconfig hipconfig NO_CACHE)
if(hipconfig)
  execute_process(COMMAND ${hipconfig} --rocmpath OUTPUT_VARIABLE configured_rocm
    OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_path(rocm include/hip/hip_version.h
  PATHS $ENV{ROCM_PATH} /opt/rocm ${configured_rocm} /usr NO_DEFAULT_PATH NO_CACHE)
if(NOT rocm)
  outboard_give_up(HIP "ROCm was not found: install it, or set ROCM_PATH")
endif()
set(library_folders ${rocm}/lib ${rocm}/lib64 ${rocm}/lib/${CMAKE_LIBRARY_ARCHITECTURE})
find_library(hip_runtime amdhip64 PATHS ${library_folders} NO_DEFAULT_PATH NO_CACHE)
find_program(hip_clang NAMES $ENV{HIPCXX} ${rocm}/llvm/bin/clang++ ${rocm}/lib/llvm/bin/clang++
  clang++-21 clang++-20 clang++-19 clang++ NO_CACHE)
if(NOT hip_runtime OR NOT hip_clang)
  outboard_give_up(HIP "the ROCm in ${rocm} lacks libamdhip64 or clang++ (which HIPCXX may name)")
endif()

set(targets ${OUTBOARD_HIP_ARCHITECTURES})
foreach(tool rocm_agent_enumerator amdgpu-arch amdgpu-arch-19)
  unset(lister)
  find_program(lister ${tool} HINTS ${rocm}/bin ${rocm}/llvm/bin NO_CACHE)
  if(lister AND NOT targets)
    execute_process(COMMAND ${lister} OUTPUT_VARIABLE cards ERROR_QUIET TIMEOUT 30)
    string(REGEX MATCHALL "gfx(9[0-9]|10[13]|11[05]|120)[0-9a-f]" targets "${cards}")
  endif()
endforeach()
if(NOT targets)
  outboard_give_up(HIP "no AMD card from Vega on was found: set OUTBOARD_HIP_ARCHITECTURES")
endif()
list(REMOVE_DUPLICATES targets)

list(TRANSFORM targets PREPEND --offload-arch= OUTPUT_VARIABLE hip_flags)
list(APPEND hip_flags -x hip -std=c++20 -O2 -DNDEBUG -fPIC -fvisibility=hidden --rocm-path=${rocm})
if(DEFINED ENV{HIP_DEVICE_LIB_PATH})
  set(OUTBOARD_HIP_DEVICE_LIBRARIES $ENV{HIP_DEVICE_LIB_PATH} CACHE INTERNAL "Kept for later runs")
endif()
find_path(device_libraries ockl.bc PATHS ${OUTBOARD_HIP_DEVICE_LIBRARIES} ${rocm} ${library_folders}
  PATH_SUFFIXES amdgcn/bitcode NO_DEFAULT_PATH NO_CACHE)
if(device_libraries)
  list(APPEND hip_flags --rocm-device-lib-path=${device_libraries})
endif()
file(STRINGS ${rocm}/include/hip/hip_version.h before_6 REGEX "define HIP_VERSION_MAJOR [0-5]$")
if(before_6)
  list(APPEND hip_flags -mcode-object-version=4)  # The newest that such a runtime is sure to load.
endif()
outboard_try_kernel(complaint hip/hip_runtime.h ${hip_clang} ${hip_flags} -c)
if(complaint)
  outboard_give_up(HIP "${complaint}")
endif()
list(JOIN targets " " target_names)
message(STATUS "Building the HIP module for ${target_names} with ${hip_clang}")

if(OUTBOARD_WERROR)
  list(APPEND hip_flags -Werror)
endif()
set(objects)
foreach(source IN LISTS kernel_sources)
  cmake_path(GET source STEM name)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.hip.o)
  add_custom_command(OUTPUT ${object}
    COMMAND ${hip_clang} ${hip_flags} -I${PROJECT_SOURCE_DIR}/src -MD -MF ${object}.d
      -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
    DEPENDS ${source} DEPFILE ${object}.d COMMENT "Building HIP object ${source}" VERBATIM)
  list(APPEND objects ${object})
endforeach()

outboard_gpu_module(hip ${objects}
  kernels/matmul_without_hopper.cpp runtime/blas_hip.cpp runtime/vendor_hip.cpp)
set_target_properties(outboard-hip PROPERTIES KERNEL_COMPILER "${hip_clang};${hip_flags}")
target_compile_definitions(outboard-hip PRIVATE __HIP_PLATFORM_AMD__)
set_source_files_properties(runtime/vendor_hip.cpp PROPERTIES
  COMPILE_DEFINITIONS "OUTBOARD_HIP_TARGETS=\"${target_names}\"")
# HIP marks every status as not to be ignored, and destructors can do nothing else with one.
target_compile_options(outboard-hip PRIVATE -Wno-unused-result)
target_include_directories(outboard-hip SYSTEM PRIVATE ${rocm}/include)
target_link_libraries(outboard-hip PRIVATE ${hip_runtime})
