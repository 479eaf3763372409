outboard_layer(frames SOURCES frame.cpp USES outboard_runtime)
