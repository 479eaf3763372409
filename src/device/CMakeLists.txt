add_subdirectory(cpu)
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/gpu/CMakeLists.txt AND OUTBOARD_CUDA)
  add_subdirectory(gpu)
endif()

outboard_layer(device
  SOURCES device_info.cpp gpu_module.cpp local_devices.cpp
  USES outboard_cpu ${CMAKE_DL_LIBS})
