/* Outboard's C API: what all its parts share. docs/library.md is the manual.
 *
 * Failures. A function that can fail returns a status, and outboard_last_error says why. It then
 * has written nothing through its result pointers. Nothing is thrown, and no bad value or handle
 * ends the process. Pointers that are not null are trusted.
 *
 * Handles are numbers, and each is given out once. So one that is null (all zeros), has been freed
 * or is of another kind gives OUTBOARD_INVALID_HANDLE. Freeing the null handle does nothing.
 *
 * Threads. Any thread may call any function with any handle. Calls that use one queue take turns,
 * and those that use different queues run side by side. Freeing a handle while another thread uses
 * it is safe: that call ends as usual or fails. Handles do not survive a fork.
 *
 * Versions. Functions, numbers and fields are added, and never removed or changed. A struct that
 * may grow starts with `size`: set that to its sizeof, and all that you do not use to zero.
 */
#ifndef OUTBOARD_OUTBOARD_H
#define OUTBOARD_OUTBOARD_H

#include <stddef.h>
#include <stdint.h>

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C */

#ifdef __cplusplus
#define OUTBOARD_API extern "C" __attribute__((visibility("default")))
#else
#define OUTBOARD_API extern __attribute__((visibility("default")))
#endif

/* Rises with each release that adds something. */
#define OUTBOARD_API_VERSION 1

/* Enumerations cross the interface as 32-bit integers, which can hold a later version's values. */
typedef int32_t outboard_status;
enum {
  OUTBOARD_OK = 0,
  OUTBOARD_INVALID_ARGUMENT = 1,
  OUTBOARD_OUT_OF_MEMORY = 2,
  OUTBOARD_UNSUPPORTED = 3, /* A valid request that this device or build cannot serve. */
  /* After these three, the device is of no further use: close it. */
  OUTBOARD_DEVICE_FAILURE = 4,
  OUTBOARD_LINK_FAILURE = 5, /* The server cannot be reached, or no longer answers. */
  OUTBOARD_PROTOCOL_ERROR = 6,
  OUTBOARD_INVALID_HANDLE = 64, /* Also for what belongs to a device that has been closed. */
  OUTBOARD_OTHER_FAILURE = 65
};

/* The OUTBOARD_API_VERSION that the library was built with. */
OUTBOARD_API int32_t outboard_api_version(void);
/* The release, such as "0.1.0". */
OUTBOARD_API const char* outboard_version(void);
/* Why this thread's last failed call failed. Never null, and valid until its next one. */
OUTBOARD_API const char* outboard_last_error(void);

/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
