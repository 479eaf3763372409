outboard_layer(matmul_server
  SOURCES allow_list.cpp client_socket.cpp connection.cpp counters.cpp matmul_server.cpp
          multiplier.cpp protocol.cpp weight_cache.cpp
  USES outboard_wire)
