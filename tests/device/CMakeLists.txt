outboard_test(device SOURCES devices.cpp kernels_test.cpp USES outboard_check)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cpu/CMakeLists.txt)
  add_subdirectory(cpu)
endif()
