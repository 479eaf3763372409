outboard_layer(cpu
  SOURCES
    cpu_device.cpp cpu_program.cpp host.cpp
    reference/attention.cpp reference/elementwise.cpp reference/matmul.cpp reference/move.cpp
    reference/reference.cpp reference/rowwise.cpp
  USES outboard_plan)
