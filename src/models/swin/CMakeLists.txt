outboard_layer(swin
  SOURCES
    checkpoint.cpp filters.cpp frame.cpp layers.cpp model.cpp ngswin.cpp pipeline.cpp pixels.cpp
    swinir.cpp tiles.cpp upscaler.cpp weights.cpp
  USES outboard_download outboard_runtime)
