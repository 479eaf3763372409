outboard_layer(tensor SOURCES convert.cpp layout.cpp quantise.cpp type.cpp USES outboard_base)
# Otherwise GCC does not vectorise the clamps of the search.
set_source_files_properties(quantise.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
