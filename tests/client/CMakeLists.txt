outboard_test(client
  SOURCES bottleneck_test.cpp link_failure_test.cpp logits_test.cpp open_workspace_test.cpp
          remote_workspace_test.cpp resumption_test.cpp
  USES outboard_test_support outboard_loopback)
