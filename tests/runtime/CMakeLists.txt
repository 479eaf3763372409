outboard_test(runtime
  SOURCES border_test.cpp buffer_test.cpp gpu_border_test.cpp handover_test.cpp
    local_workspace_test.cpp mutated_graph_test.cpp sharing_test.cpp weight_cache_test.cpp
  USES outboard_test_support)
