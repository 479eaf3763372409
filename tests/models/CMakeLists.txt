add_subdirectory(layer_package)

outboard_test(models
  SOURCES generate_test.cpp random_model.cpp sequences_test.cpp
  USES outboard_rwkv outboard_loopback)
