outboard_layer(server SOURCES request_handler.cpp server.cpp session.cpp USES outboard_wire)

add_subdirectory(matmul)
add_subdirectory(http)
