add_subdirectory(cpu)
add_subdirectory(gpu)

outboard_layer(device
  SOURCES device_info.cpp gpu_module.cpp local_devices.cpp
  USES outboard_cpu ${CMAKE_DL_LIBS})
