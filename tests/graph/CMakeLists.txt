outboard_test(graph SOURCES op_table_test.cpp validate_test.cpp USES outboard_graph)
