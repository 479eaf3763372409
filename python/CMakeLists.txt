# The Python package, ready to import from build/python.
if(OUTBOARD_TESTS AND NOT Python_EXECUTABLE)
  if(EXISTS ${outboard_assets}/venv/bin/python)
    set(Python_EXECUTABLE ${outboard_assets}/venv/bin/python)
  endif()
endif()

find_package(Python 3.10 COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET)
endif()
if(NOT nanobind_FOUND OR nanobind_VERSION VERSION_LESS 2.10)
  set(lack "it needs Python 3.10 or later with its headers, and nanobind 2.10 or later")
  if(OUTBOARD_PYTHON STREQUAL "AUTO")
    message(STATUS "Leaving out the Python package: ${lack}")
    return()
  endif()
  message(FATAL_ERROR "Cannot build the Python package: ${lack}")
endif()

# nanobind can use the stable ABI from Python 3.12 on, and otherwise ignores the word.
nanobind_add_module(outboard_python STABLE_ABI NB_SUPPRESS_WARNINGS binding.cpp models.cpp)
target_link_libraries(outboard_python PRIVATE outboard_library)
foreach(runtime nanobind-static nanobind-static-abi3)
  if(TARGET ${runtime})
    target_compile_options(${runtime} PRIVATE -w)
    set_target_properties(${runtime} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endif()
endforeach()

set(package ${PROJECT_BINARY_DIR}/python/outboard)
set_target_properties(outboard_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS outboard/*.py outboard/*.pyi outboard/py.typed)
foreach(source ${sources})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
