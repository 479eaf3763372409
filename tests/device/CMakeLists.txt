outboard_test(device
  SOURCES compare_test.cpp devices.cpp kernels_test.cpp random_graphs_test.cpp reference_test.cpp
  USES outboard_test_support GTest::gmock)
outboard_test(remote_graphs
  SOURCES devices.cpp remote_graphs_test.cpp
  USES outboard_test_support outboard_client outboard_server)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cpu/CMakeLists.txt)
  add_subdirectory(cpu)
endif()
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/gpu/CMakeLists.txt)
  add_subdirectory(gpu)
endif()
