outboard_layer(client
  SOURCES bottleneck.cpp credentials.cpp forecast.cpp open_workspace.cpp probe.cpp
          remote_workspace.cpp
          server_link.cpp
  USES outboard_wire)
