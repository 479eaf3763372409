outboard_layer(rwkv_files
  SOURCES checkpoint.cpp model_files.cpp tokenizer.cpp utf8_stream.cpp vocabulary.cpp
  USES outboard_download)

outboard_layer(rwkv
  SOURCES
    attention_cache.cpp forward.cpp generate.cpp model.cpp reply_text.cpp sampling.cpp
    sequences.cpp sparse_attention.cpp state_file.cpp
  USES outboard_rwkv_files outboard_runtime)
