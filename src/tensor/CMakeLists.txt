outboard_layer(tensor SOURCES convert.cpp layout.cpp quantise.cpp type.cpp USES outboard_base)
