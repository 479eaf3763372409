outboard_test(api SOURCES lifetimes_test.cpp USES outboard_library Threads::Threads)
