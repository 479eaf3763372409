/* Frames for real-time callers: an upscaler or a layer package, prepared for one size and run again
 * and again on a stream of the highest priority. docs/frames.md is the manual.
 *
 * A frame has one input and one output. Each is the frame's own, which the caller writes or reads
 * through this API, or memory of the caller's that it imports. Calls on one frame take turns.
 */
#ifndef OUTBOARD_FRAME_H
#define OUTBOARD_FRAME_H

#include <outboard/models.h>

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C */

typedef struct outboard_frame {
  uint64_t id;
} outboard_frame;

/* What a frame computes. */
typedef struct outboard_frame_work {
  size_t size;
  /* At most one of these two. With neither, it is the default upscaler. */
  const char* model;   /* An upscaler: a file, a folder or a Hugging Face name. */
  const char* package; /* The folder of a layer package. It is native code, and must be trusted. */
  /* Of an upscaler's input. For a package, the size that its preset asks for. */
  uint32_t width;
  uint32_t height;
  /* On the device, for a package's weights and activations or an upscaler's temporaries. 0 for no
   * limit. */
  uint64_t memory_limit;

  /* The rest is for upscalers alone. */
  outboard_pixel_format input_format;
  outboard_pixel_format output_format;
  uint64_t input_pitch; /* Bytes from one row to the next; 0 for rows without gaps. */
  uint64_t output_pitch;
  uint64_t flags; /* OUTBOARD_UPSCALE_F32 or 0. */
} outboard_frame_work;

/* Widths and heights are in pixels for an upscaler, and in tokens for a package. */
typedef struct outboard_frame_shape {
  size_t size;
  uint32_t input_width;
  uint32_t input_height;
  uint64_t input_bytes;
  uint32_t output_width;
  uint32_t output_height;
  uint64_t output_bytes;
  uint64_t phases; /* Launches take them in turn. An upscaler has one. */
} outboard_frame_shape;

/* Memory of the caller's. It must stay allocated until the frame has been freed. */
typedef struct outboard_frame_memory {
  size_t size;
  void* address; /* On the frame's device. If it is null, the descriptor counts: never 0. */
  /* From vkGetMemoryFdKHR, of type OPAQUE_FD; for the CPU, shared memory. It stays the caller's,
   * who may close it as soon as outboard_frame_create has returned, whether that succeeded or not.
   */
  int32_t descriptor;
  uint32_t flags;
  uint64_t bytes;  /* Of the whole allocation: for Vulkan, exactly its allocationSize. */
  uint64_t offset; /* Where the input or output starts in it: a multiple of 16. */
} outboard_frame_memory;
enum { OUTBOARD_MEMORY_DEDICATED = 1 }; /* It was made with VkMemoryDedicatedAllocateInfo. */

typedef struct outboard_frame_semaphore {
  size_t size;
  int32_t descriptor; /* From vkGetSemaphoreFdKHR, of type OPAQUE_FD. It stays the caller's. */
  uint32_t flags;
} outboard_frame_semaphore;
enum { OUTBOARD_SEMAPHORE_TIMELINE = 1 }; /* Otherwise it is binary. */

/* Where a frame runs, and what it shares with the caller. Any pointer may be null. */
typedef struct outboard_frame_options {
  size_t size;
  /* "cpu", "gpu:N" or a server's address, for example. By default "gpu" for a package or if
   * anything is imported, and otherwise "auto". Those two cases need a device of this process. */
  const char* device;
  /* In place of `device`: the 16 bytes of Vulkan's deviceUUID. For NVIDIA's GPUs. */
  const uint8_t* device_uuid;
  const outboard_frame_memory* input;
  const outboard_frame_memory* output;
  const outboard_frame_semaphore* input_ready;  /* Each launch waits for this on the GPU, */
  const outboard_frame_semaphore* output_ready; /* and signals this when its output is whole. */
} outboard_frame_options;

/* How large the input and output must be. It reads the model or package, and needs no GPU. */
OUTBOARD_API outboard_status outboard_frame_describe(const outboard_frame_work* work,
                                                     outboard_frame_shape* shape);

/* Loads and prepares everything, so that no launch has to. It may read the input and overwrite the
 * output. `options` may be null. Another size needs another frame. */
OUTBOARD_API outboard_status outboard_frame_create(const outboard_frame_work* work,
                                                   const outboard_frame_options* options,
                                                   outboard_frame* frame);
/* Waits for what has been launched, so every semaphore that a launch waits for must be signalled.
 */
OUTBOARD_API outboard_status outboard_frame_free(outboard_frame frame);
OUTBOARD_API outboard_status outboard_frame_get_shape(outboard_frame frame,
                                                      outboard_frame_shape* shape);

/* Copies from the host, after earlier launches. `bytes` is at least the shape's input_bytes. */
OUTBOARD_API outboard_status outboard_frame_write(outboard_frame frame, const void* input,
                                                  size_t bytes);
/* Waits as outboard_frame_wait does, and copies to the host. `bytes` is at least output_bytes, and
 * those between rows stay as they are. It fails if the last launch did. */
OUTBOARD_API outboard_status outboard_frame_read(outboard_frame frame, void* output, size_t bytes);

/* Queues a frame, and on a GPU returns at once. Unless there are both semaphores, it is refused
 * while the last one is unfinished. The values are for timeline semaphores; otherwise pass 0.
 * If it is the first to find that the last launch failed, it says so, and queues nothing. */
OUTBOARD_API outboard_status outboard_frame_launch(outboard_frame frame, uint64_t input_ready_value,
                                                   uint64_t output_ready_value);

/* Whichever of these three first finds the last launch finished fails if that did, as when a model
 * overflows. `done` becomes 1 if nothing is unfinished, and otherwise 0. */
OUTBOARD_API outboard_status outboard_frame_done(outboard_frame frame, int32_t* done);
OUTBOARD_API outboard_status outboard_frame_wait(outboard_frame frame);
OUTBOARD_API outboard_status outboard_frame_wait_for(outboard_frame frame, uint64_t nanoseconds,
                                                     int32_t* done);

/* The device's time for the last launch, without its wait for the input. It fails before the first
 * launch, and while the last is unfinished. */
OUTBOARD_API outboard_status outboard_frame_last_milliseconds(outboard_frame frame,
                                                              double* milliseconds);

/* The phase of the next launch. It starts at 0. */
OUTBOARD_API outboard_status outboard_frame_get_phase(outboard_frame frame, uint32_t* phase);
OUTBOARD_API outboard_status outboard_frame_set_phase(outboard_frame frame, uint32_t phase);

/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
