add_subdirectory(frames)
add_subdirectory(layer_package)
add_subdirectory(rwkv)
add_subdirectory(swin)
