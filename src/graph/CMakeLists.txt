outboard_layer(graph
  SOURCES builder.cpp graph.cpp op_table.cpp validate.cpp
  USES outboard_tensor)
