outboard_test(wire
  SOURCES address_test.cpp logit_codec_test.cpp messages_test.cpp run_length_test.cpp
  USES outboard_wire)
