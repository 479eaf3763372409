outboard_layer(tensor SOURCES convert.cpp layout.cpp type.cpp USES outboard_base)
