find_package(rapidcheck REQUIRED)
outboard_test(plan SOURCES fuse_test.cpp place_test.cpp USES outboard_plan rapidcheck)
