outboard_test(cli SOURCES size_test.cpp USES outboard_base)
