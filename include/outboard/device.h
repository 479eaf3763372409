/* Devices, their queues and memory, and the servers that lend them. outboard.h has the rules. */
#ifndef OUTBOARD_DEVICE_H
#define OUTBOARD_DEVICE_H

#include <outboard/outboard.h>

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C */

/* A device that has been opened, with one ordered queue. Open it again for another queue. */
typedef struct {
  uint64_t id;
} outboard_device;

typedef int32_t outboard_device_kind;
enum { OUTBOARD_DEVICE_CPU = 0, OUTBOARD_DEVICE_CUDA = 1, OUTBOARD_DEVICE_HIP = 2 };

typedef struct {
  size_t size;
  char name[272];        /* What opens it: "cpu", "gpu:0" or the server's address. */
  char description[128]; /* "NVIDIA H100 80GB HBM3" */
  uint64_t memory_bytes;
  outboard_device_kind kind;
  int32_t ordinal; /* Its number in CUDA or HIP, on its own machine. */
  int32_t is_remote;
} outboard_device_properties;

/* The devices of this machine: its GPUs, then the CPU. */
OUTBOARD_API outboard_status outboard_device_count(int32_t* count);
OUTBOARD_API outboard_status outboard_device_describe(int32_t index,
                                                      outboard_device_properties* properties);

/* The work of a queue with a higher priority goes first. */
typedef int32_t outboard_priority;
enum { OUTBOARD_PRIORITY_NORMAL = 0, OUTBOARD_PRIORITY_HIGH = 1 };

typedef struct {
  size_t size;
  outboard_priority priority;
} outboard_device_options;

/* `name` is auto, cpu, gpu, gpu:N or a server's HOST[:PORT]. Null means the variable
 * OUTBOARD_DEVICE, or else auto. `options` may be null. */
OUTBOARD_API outboard_status outboard_device_open(const char* name,
                                                  const outboard_device_options* options,
                                                  outboard_device* device);
/* Frees its memory. Its arrays are of no further use, and their handles must still be freed. */
OUTBOARD_API outboard_status outboard_device_close(outboard_device device);
OUTBOARD_API outboard_status outboard_device_get_properties(outboard_device device,
                                                            outboard_device_properties* properties);
/* Waits for the work that has been queued, and reports its failure. */
OUTBOARD_API outboard_status outboard_device_synchronize(outboard_device device);

typedef struct {
  size_t size;
  /* Of this queue. */
  uint64_t in_use_bytes; /* By arrays and weights. */
  uint64_t peak_bytes;
  uint64_t pooled_bytes; /* Kept for later arrays. */
  double fragmentation;  /* The share of those that lies outside their largest run, from 0 to 1. */
  /* Of the device, with all its queues and clients, and the working memory of their graphs. */
  uint64_t device_used_bytes;
  uint64_t device_peak_bytes;
  uint64_t device_free_bytes;
  uint64_t device_total_bytes;
} outboard_memory_statistics;

OUTBOARD_API outboard_status outboard_device_get_memory(outboard_device device,
                                                        outboard_memory_statistics* statistics);
/* Gives pooled memory, and the working memory of past graphs, back to the device. */
OUTBOARD_API outboard_status outboard_device_trim(outboard_device device);

/* For these three, `server` is HOST[:PORT]. Null means the one in OUTBOARD_DEVICE, or else
 * 127.0.0.1. They wait for as long as it shows signs of life. */

/* Gives what `outboard status --json` prints. Pass it to outboard_text_free. */
OUTBOARD_API outboard_status outboard_server_status(const char* server, char** json);
OUTBOARD_API void outboard_text_free(char* text);

enum {
  OUTBOARD_RELEASE_KEEP_MEMORY = 1, /* Only pauses work. */
  OUTBOARD_RELEASE_DROP_ABSENT = 2  /* First gives up the state of clients that are away. */
};

/* Makes a server give up its device. Its clients wait until it acquires one. */
OUTBOARD_API outboard_status outboard_server_release(const char* server, uint32_t flags);
/* `device` is one of the server's, or null for the one that it had. */
OUTBOARD_API outboard_status outboard_server_acquire(const char* server, const char* device);

/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
