# The plugin needs no ggml to build, but its tests need a real one to be its host.
set(OUTBOARD_LLAMA_PREFIX ${outboard_assets}/llama CACHE PATH "An installed llama.cpp, for tests")

if(EXISTS ${OUTBOARD_LLAMA_PREFIX}/include/ggml-cpp.h)
  outboard_test(ggml_plugin
    SOURCES buffer_test.cpp graph_test.cpp host_test.cpp operations_test.cpp rules_test.cpp
    USES outboard_ggml_plugin ggml ggml-base)
  target_include_directories(ggml_plugin_test SYSTEM PRIVATE ${OUTBOARD_LLAMA_PREFIX}/include)
  # As plain options, or CMake warns that the folder may have an OpenSSL of its own.
  target_link_options(ggml_plugin_test
    PRIVATE -L${OUTBOARD_LLAMA_PREFIX}/lib LINKER:-rpath,${OUTBOARD_LLAMA_PREFIX}/lib)
  target_compile_definitions(ggml_plugin_test PRIVATE OUTBOARD_PLUGIN="$<TARGET_FILE:ggml-outboard>")
  add_dependencies(ggml_plugin_test ggml-outboard)
else()
  outboard_test(ggml_plugin SOURCES no_ggml_test.cpp)
endif()
