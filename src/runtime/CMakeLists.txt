outboard_layer(runtime
  SOURCES buffer.cpp local_workspace.cpp memory_pool.cpp weight.cpp
  USES outboard_device)
