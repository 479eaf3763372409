outboard_test(base SOURCES base_test.cpp USES outboard_base)
