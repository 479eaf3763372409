outboard_test(base SOURCES base_test.cpp file_test.cpp hash_test.cpp USES outboard_hash)
