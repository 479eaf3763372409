outboard_layer(client
  SOURCES open_workspace.cpp remote_workspace.cpp server_link.cpp
  USES outboard_wire)
