outboard_layer(plan SOURCES fuse.cpp place.cpp plan.cpp trace.cpp USES outboard_graph)
