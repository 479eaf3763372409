find_package(nlohmann_json REQUIRED)

outboard_layer(server
  SOURCES connection.cpp incoming_write.cpp request_handler.cpp request_loop.cpp server.cpp
          session.cpp session_table.cpp status_json.cpp visit.cpp
  USES outboard_wire)
target_link_libraries(outboard_server PRIVATE nlohmann_json::nlohmann_json)

add_subdirectory(matmul)
add_subdirectory(http)
