# liboutboard, the C API.
add_library(outboard_library SHARED
  barrier.cpp handles.cpp
)
target_include_directories(outboard_library PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(outboard_library PRIVATE outboard_client)

# It shows only the C functions, and stays loaded because its threads outlive a dlclose.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(outboard_library PRIVATE
  LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:--as-needed)
set_target_properties(outboard_library PROPERTIES
  OUTPUT_NAME outboard SOVERSION 1 LINK_DEPENDS ${exports})
