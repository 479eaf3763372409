add_subdirectory(rwkv)
