outboard_test(client
  SOURCES link_failure_test.cpp open_workspace_test.cpp remote_workspace_test.cpp
  USES outboard_check outboard_loopback)
