outboard_layer(ggml_plugin
  SOURCES
    backend.cpp host.cpp operations.cpp plan_cache.cpp read_ahead.cpp session.cpp translate.cpp
    rules/elements.cpp rules/expansion.cpp rules/moves.cpp rules/products.cpp rules/recurrences.cpp
    rules/rows.cpp rules/windows.cpp
  USES outboard_client ${CMAKE_DL_LIBS})

add_library(ggml-outboard MODULE plugin.cpp)
target_link_libraries(ggml-outboard PRIVATE outboard_ggml_plugin)
# It links no ggml, and stays loaded because its threads and its exit handler outlive a dlclose.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(ggml-outboard PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(ggml-outboard PROPERTIES LINK_DEPENDS ${exports})
