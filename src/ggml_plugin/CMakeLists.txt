outboard_layer(ggml_plugin
  SOURCES
    backend.cpp host.cpp operations.cpp plan_cache.cpp read_ahead.cpp session.cpp translate.cpp
    rules/elements.cpp rules/expansion.cpp rules/moves.cpp rules/products.cpp rules/recurrences.cpp
    rules/rows.cpp rules/windows.cpp
  USES outboard_client ${CMAKE_DL_LIBS})

add_library(ggml-outboard MODULE plugin.cpp)
target_link_libraries(ggml-outboard PRIVATE outboard_ggml_plugin)
outboard_exports(ggml-outboard)
