outboard_test(frames
  SOURCES c_api_test.cpp frame_test.cpp upscaler_api_test.cpp ../swin/made_models.cpp
  USES outboard_example_packages outboard_frames outboard_library outboard_loopback
    outboard_sample_files outboard_swin)

if(NOT TARGET vulkan_frames)
  return()
endif()

function(outboard_vulkan_test name)
  add_test(NAME gpu.Vulkan${name} COMMAND vulkan_frames ${ARGN})
  set_tests_properties(gpu.Vulkan${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
endfunction()

outboard_vulkan_test(PackageM package ${PROJECT_BINARY_DIR}/examples/packages/m 320x180)
outboard_vulkan_test(PackageK package ${PROJECT_BINARY_DIR}/examples/packages/k 256x256)

set(model ${PROJECT_SOURCE_DIR}/../shared/upscale/data/ngswin/ngswin-x2.safetensors)
outboard_vulkan_test(UpscalerOnSharedData upscale ${model} 160x90)
if(NOT EXISTS ${model})
  set_tests_properties(gpu.VulkanUpscalerOnSharedData PROPERTIES DISABLED ON)
endif()
