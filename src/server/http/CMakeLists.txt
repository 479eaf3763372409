find_package(OpenSSL 3 REQUIRED)

# The page's three parts become strings of the program.
foreach(part html css js)
  file(READ page/page.${part} page_${part})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/page.${part})
endforeach()
configure_file(page/parts.h.in ${PROJECT_BINARY_DIR}/generated/server/http/page/parts.h @ONLY)

outboard_layer(http_server
  SOURCES access.cpp http_server.cpp message.cpp metrics.cpp site.cpp
  USES outboard_matmul_server outboard_server)
target_link_libraries(outboard_http_server PRIVATE OpenSSL::Crypto)
