add_subdirectory(frames)
add_subdirectory(rwkv)
add_subdirectory(swin)
