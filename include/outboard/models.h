/* Writing text with RWKV, and upscaling pictures. outboard.h has the rules.
 *
 * A model has a queue of its own. `device` is a name as for outboard_device_open, and `model` is a
 * file, a folder or a Hugging Face name. Options may be null.
 */
#ifndef OUTBOARD_MODELS_H
#define OUTBOARD_MODELS_H

#include <outboard/outboard.h>

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C */

/* An RWKV-7 or RWKV-X model, and the text that it has read and written so far. */
typedef struct {
  uint64_t id;
} outboard_generator;

typedef struct {
  size_t size;
  const char* weights;    /* "q8_0", "f16" or "f32". Null for the first. */
  const char* vocabulary; /* A file. Null for the one that comes with the model. */
} outboard_generator_options;

OUTBOARD_API outboard_status outboard_generator_open(const char* device, const char* model,
                                                     const outboard_generator_options* options,
                                                     outboard_generator* generator);
OUTBOARD_API outboard_status outboard_generator_close(outboard_generator generator);

typedef struct {
  size_t size;
  const char* prompt; /* UTF-8 */
  size_t prompt_bytes;
  const char* const* stops; /* The reply ends before the first of these texts. */
  size_t stop_count;
  int64_t tokens; /* The most to write. */
  uint64_t seed;
  int64_t top_k;           /* 0 for all. */
  float temperature;       /* 0 takes the likeliest token. */
  float top_p;             /* 0 for all. */
  float presence_penalty;  /* Taken off the logit of a token that the reply has, */
  float frequency_penalty; /* and this for each time. */
  int32_t resume;          /* Goes on from the earlier prompts and replies, and not afresh. */
} outboard_generation;

/* Gets the reply piece by piece, as whole UTF-8 characters, on the caller's thread. It is called
 * after every token, so a piece may be empty. Returning 0 ends the reply. */
typedef int32_t (*outboard_text_sink)(void* context, const char* text, size_t bytes);

/* The sink may call Outboard, but not to generate with the same model. */
OUTBOARD_API outboard_status outboard_generate(outboard_generator generator,
                                               const outboard_generation* generation,
                                               outboard_text_sink sink, void* context);

/* NGswin, Swin2SR or SwinIR, for whole pictures in the host's memory. */
typedef struct {
  uint64_t id;
} outboard_upscaler;

typedef struct {
  size_t size;
  uint64_t memory_limit; /* On the device, for one tile. 0 picks a share of what is free. */
  uint64_t flags;
} outboard_upscaler_options;
enum { OUTBOARD_UPSCALE_F32 = 1 }; /* Multiply in f32, which is slower, instead of f16. */

/* A null `model` means the default of `outboard upscale`. */
OUTBOARD_API outboard_status outboard_upscaler_open(const char* device, const char* model,
                                                    const outboard_upscaler_options* options,
                                                    outboard_upscaler* upscaler);
OUTBOARD_API outboard_status outboard_upscaler_close(outboard_upscaler upscaler);
OUTBOARD_API outboard_status outboard_upscaler_get_scale(outboard_upscaler upscaler,
                                                         int32_t* scale);

/* Rows go from the top down. Samples of 16 bits are unsigned, in the machine's byte order. */
typedef int32_t outboard_pixel_format;
enum {
  OUTBOARD_PIXELS_RGBA8 = 0,
  OUTBOARD_PIXELS_BGRA8 = 1,
  OUTBOARD_PIXELS_RGB8 = 2,
  OUTBOARD_PIXELS_RGBA16 = 3,
  OUTBOARD_PIXELS_RGB16 = 4
};

typedef struct {
  size_t size;
  uint32_t width; /* Of the input. The output's sides are `scale` times as long. */
  uint32_t height;
  outboard_pixel_format input_format;
  outboard_pixel_format output_format;
  uint64_t input_pitch; /* Bytes from one row to the next; 0 for rows without gaps. */
  uint64_t output_pitch;
} outboard_picture_layout;

/* Each length reaches at least to the end of the last row. Bytes between the output's rows are left
 * alone, and after a failure its pixels may be anything. */
OUTBOARD_API outboard_status outboard_upscale(outboard_upscaler upscaler,
                                              const outboard_picture_layout* layout,
                                              const void* input, size_t input_bytes, void* output,
                                              size_t output_bytes);

/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
