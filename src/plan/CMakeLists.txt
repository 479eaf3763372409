outboard_layer(plan SOURCES fuse.cpp place.cpp plan.cpp USES outboard_graph)
