find_path(ASIO_INCLUDE_DIR asio/io_context.hpp REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_program(FLATC_PROGRAM flatc REQUIRED)
find_package(OpenSSL 3 REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/wire/messages_generated.h
  COMMAND ${FLATC_PROGRAM} --cpp --scoped-enums -o ${generated}/wire
          ${CMAKE_CURRENT_SOURCE_DIR}/messages.fbs
  DEPENDS messages.fbs)

outboard_layer(wire
  SOURCES address.cpp channel.cpp conversation.cpp graph_codec.cpp logit_codec.cpp logit_math.cpp
          messages.cpp outbox.cpp run_length.cpp tcp.cpp ${generated}/wire/messages_generated.h
  USES outboard_runtime)
target_include_directories(outboard_wire SYSTEM
  PUBLIC ${generated} ${FLATBUFFERS_INCLUDE_DIR}
  PRIVATE ${ASIO_INCLUDE_DIR})
# Asio would otherwise export its symbols from the plugin, to a host that may have another Asio.
target_compile_definitions(outboard_wire PRIVATE ASIO_DISABLE_VISIBILITY)
# Its loops are vectorised only with these.
set_source_files_properties(logit_math.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "ppc|powerpc" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 crashes on one of its loads that also increment the address.
  set_property(SOURCE logit_math.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-auto-inc-dec)
endif()

target_sources(outboard_wire
  PRIVATE secret_file.cpp tls.cpp tls_records.cpp tls_stream.cpp token_keys.cpp tokens.cpp)
target_link_libraries(outboard_wire PRIVATE OpenSSL::SSL)
