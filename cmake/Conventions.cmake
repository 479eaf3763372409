# Settings that every target shares, and the function that declares a layer.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# With CMAKE_UNITY_BUILD, a target's files are one unit, so library headers are compiled only once.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# The layers end up inside the plugin, which must show its host nothing but its entry point.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Where scripts/ puts what the tests need.
set(outboard_assets ${PROJECT_SOURCE_DIR}/.cache)
if(DEFINED ENV{OUTBOARD_ASSETS})
  set(outboard_assets $ENV{OUTBOARD_ASSETS})
endif()

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
endif()

set(warnings -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(OUTBOARD_WERROR)
  list(APPEND warnings -Werror)
endif()
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  list(APPEND warnings -Wno-subobject-linkage)  # It takes each joined file for a header.
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")

if(OUTBOARD_SANITIZE)
  set(sanitize -fsanitize=${OUTBOARD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitize}>")
  add_link_options(-fsanitize=${OUTBOARD_SANITIZE})
endif()

# Makes a library show only what exports.map, beside the caller, lists. It also stays loaded, since
# its threads and exit handlers outlive a dlclose. Apple's linker has neither option: there hidden
# visibility does the first, and thread-local variables the second.
function(outboard_exports target)
  if(APPLE)
    return()
  endif()
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
endfunction()

# outboard_layer(NAME SOURCES a.cpp ... USES target ...) makes the static library outboard_NAME.
function(outboard_layer name)
  cmake_parse_arguments(LAYER "" "" "SOURCES;USES" ${ARGN})
  add_library(outboard_${name} STATIC ${LAYER_SOURCES})
  target_include_directories(outboard_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(outboard_${name} PUBLIC ${LAYER_USES})
endfunction()
