# The target example_packages makes examples/packages/m and k under the build folder, with code for
# each GPU module that is built.

add_library(outboard_example_packages STATIC reference.cpp writer.cpp)
target_include_directories(outboard_example_packages PUBLIC ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(outboard_example_packages PUBLIC outboard_layer_package_files)
# Sums in any order can be vectorised.
set_source_files_properties(reference.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-fassociative-math;-fno-signed-zeros;-fno-trapping-math")
set_source_files_properties(main.cpp writer.cpp PROPERTIES COMPILE_OPTIONS -O1)

add_executable(example_package main.cpp)
target_link_libraries(example_package PRIVATE outboard_example_packages)

add_custom_target(example_packages)

set(vendors)
if(TARGET outboard-cuda)
  # A cubin is for one generation: this machine's, if it has a card.
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE cards ERROR_QUIET TIMEOUT 30)
  set(target sm_90)
  if(cards MATCHES "^([0-9]+)\\.([0-9])")
    set(target sm_${CMAKE_MATCH_1}${CMAKE_MATCH_2})
  endif()
  set(OUTBOARD_EXAMPLE_CUDA_TARGET ${target} CACHE STRING "The GPU of the example packages' cubins")
  get_target_property(compile_cuda outboard-cuda KERNEL_COMPILER)
  list(APPEND compile_cuda -cubin -arch=${OUTBOARD_EXAMPLE_CUDA_TARGET})
  set(extension_cuda cubin)
  list(APPEND vendors cuda)
endif()
if(TARGET outboard-hip)
  get_target_property(compile_hip outboard-hip KERNEL_COMPILER)
  list(APPEND compile_hip --cuda-device-only -nogpuinc -nogpulib -Wno-unused-command-line-argument)
  set(extension_hip hsaco)
  list(APPEND vendors hip)
endif()

# Each layer is its name, and then after commas its definitions for layer.cu.
function(outboard_example_package preset parameters)
  set(folder ${PROJECT_BINARY_DIR}/examples/packages/${preset})
  set(code)
  foreach(vendor IN LISTS vendors)
    file(MAKE_DIRECTORY ${folder}/${vendor})
    foreach(layer IN LISTS ARGN)
      string(REGEX MATCH "^[^,]+" name ${layer})
      string(REPLACE "," ";-D" definitions "-DLAYER=${layer},PARAMETERS=${parameters}")
      set(object ${folder}/${vendor}/${name}.${extension_${vendor}})
      add_custom_command(OUTPUT ${object}
        COMMAND ${compile_${vendor}} ${definitions} -I${PROJECT_SOURCE_DIR}/examples
          -I${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR}/layer.cu -o ${object}
        DEPENDS layer.cu model.h parameters.h platform.h prepare.h window.h
          ${PROJECT_SOURCE_DIR}/src/tensor/float16.h
        COMMENT "Building ${vendor} layer ${name}" VERBATIM)
      list(APPEND code ${object})
    endforeach()
  endforeach()
  add_custom_command(OUTPUT ${folder}/hipnet.bin ${folder}/manifest.json
    COMMAND example_package write ${preset} ${folder} DEPENDS example_package ${code} VERBATIM)
  add_custom_target(example_package_${preset} DEPENDS ${folder}/manifest.json)
  add_dependencies(example_packages example_package_${preset})
endfunction()

outboard_example_package(m ParametersOfM
  swin_enc1 swin_enc2 swin_tube,SLOTS=6 swin_dec2,IN_STEPS swin_dec1)

set(layers dltss_pwin_dec5_layer,IN_STEPS)
foreach(level RANGE 4)
  list(APPEND layers dltss_pwin_enc${level}_layer dltss_pwin_dec${level}_layer)
endforeach()
outboard_example_package(k ParametersOfK ${layers})
