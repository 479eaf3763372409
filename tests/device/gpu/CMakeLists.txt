# The kernels' own headers, compiled for the host as if for each AMD family: hip/ stands in for
# HIP's headers and the compiler's built-in functions. They use _Float16 and an x86 register class.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(STATUS "The tests of AMD lane logic need an x86-64 host, and are left out")
  return()
endif()

function(amd_lanes_test family wave)
  outboard_test(${family}_lanes SOURCES lanes_test.cpp USES outboard_base)
  target_include_directories(${family}_lanes_test BEFORE PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${family}_lanes_test PRIVATE
    __${family}__ ${ARGN} OUTBOARD_FAMILY=${family} OUTBOARD_WAVE_WIDTH=${wave})
  target_compile_options(${family}_lanes_test PRIVATE
    -Wno-unknown-pragmas -Wno-psabi -fno-strict-aliasing)
endfunction()

amd_lanes_test(gfx900 64 __GFX9__)
amd_lanes_test(gfx90a 64 __GFX9__)
amd_lanes_test(gfx1030 32 __GFX10__)
amd_lanes_test(gfx1100 32 __GFX11__)
amd_lanes_test(gfx1201 32)
