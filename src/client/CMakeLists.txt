outboard_layer(client
  SOURCES bottleneck.cpp control.cpp credentials.cpp forecast.cpp greeting.cpp held_weights.cpp
          lifeline.cpp link_options.cpp open_workspace.cpp probe.cpp remote_workspace.cpp
          server_link.cpp
  USES outboard_wire)
