find_package(PkgConfig REQUIRED)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)

outboard_layer(http_server SOURCES http_server.cpp metrics.cpp USES outboard_matmul_server)
target_link_libraries(outboard_http_server PRIVATE PkgConfig::httplib)
