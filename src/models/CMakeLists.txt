add_subdirectory(rwkv)
add_subdirectory(swin)
