add_subdirectory(layer_package EXCLUDE_FROM_ALL)
if(OUTBOARD_TESTS)
  add_subdirectory(vulkan_frames)
endif()
