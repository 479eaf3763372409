outboard_test(cpu SOURCES header_fields_test.cpp instruction_sets_test.cpp USES outboard_check)
