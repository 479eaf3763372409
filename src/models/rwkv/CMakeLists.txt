outboard_layer(rwkv_files
  SOURCES checkpoint.cpp model_files.cpp tokenizer.cpp utf8_stream.cpp vocabulary.cpp
  USES outboard_download)
