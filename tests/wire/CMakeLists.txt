outboard_test(wire
  SOURCES address_test.cpp logit_codec_test.cpp messages_test.cpp run_length_test.cpp
  USES outboard_wire)

find_package(OpenSSL 3 REQUIRED)
outboard_test(tls SOURCES tls_test.cpp tokens_test.cpp USES outboard_wire OpenSSL::SSL)
