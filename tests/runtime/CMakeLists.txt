outboard_test(runtime SOURCES local_workspace_test.cpp USES outboard_runtime)
