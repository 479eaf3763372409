# The frame API on buffers that Vulkan exports. On a GPU it is also the test of that.

find_package(Vulkan QUIET)
if(NOT Vulkan_FOUND)
  message(STATUS "Building without the Vulkan example: Vulkan's headers were not found")
  return()
endif()

add_executable(vulkan_frames gpu.cpp main.cpp shared_frame.cpp)
target_link_libraries(vulkan_frames
  PRIVATE outboard_library outboard_example_packages Vulkan::Vulkan)
target_compile_options(vulkan_frames PRIVATE -O1)
add_dependencies(vulkan_frames example_packages)
