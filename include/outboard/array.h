/* Arrays on a device, with NumPy's conventions for shapes. outboard.h has the rules.
 *
 * An array never changes. An operation checks its operands and returns a new handle at once; the
 * work runs, as one graph, when a result is needed. An operand may be freed as soon as the call has
 * returned. All operands of a call are in one queue.
 */
#ifndef OUTBOARD_ARRAY_H
#define OUTBOARD_ARRAY_H

#include <outboard/device.h>

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C */

typedef struct {
  uint64_t id;
} outboard_array;

typedef int32_t outboard_type;
enum {
  OUTBOARD_FLOAT32 = 0,
  OUTBOARD_FLOAT16 = 1,
  OUTBOARD_BFLOAT16 = 2,
  OUTBOARD_INT8 = 3,
  OUTBOARD_INT16 = 4,
  OUTBOARD_INT32 = 5,
  OUTBOARD_UINT8 = 7,
  OUTBOARD_UINT16 = 8,
  /* For weights: ggml's formats, in blocks of 32 or, with a K, of 256. */
  OUTBOARD_Q4_0 = 16,
  OUTBOARD_Q4_1 = 17,
  OUTBOARD_Q5_0 = 18,
  OUTBOARD_Q5_1 = 19,
  OUTBOARD_Q8_0 = 20,
  OUTBOARD_Q4_K = 21,
  OUTBOARD_Q5_K = 22,
  OUTBOARD_Q6_K = 23,
  OUTBOARD_IQ4_NL = 24,
  OUTBOARD_Q2_K = 25,
  OUTBOARD_Q3_K = 26
};

/* How elements lie around the address of the first. This struct will not grow. */
typedef struct {
  outboard_type type;
  int32_t rank;           /* From 0 to 32. */
  const int64_t* shape;   /* The slowest dimension first. */
  const int64_t* strides; /* In elements. Null for row order without gaps. */
} outboard_layout;

/* Making and freeing. */

/* Copies from the host. `data` is not needed after the call. */
OUTBOARD_API outboard_status outboard_array_upload(outboard_device device,
                                                   const outboard_layout* layout, const void* data,
                                                   outboard_array* result);
/* Converts floats of shape (..., K, N) to `type`, in the form that suits the right side of
 * outboard_matmul. K is a whole number of the type's blocks. */
OUTBOARD_API outboard_status outboard_array_upload_weights(outboard_device device,
                                                           const outboard_layout* layout,
                                                           const void* data, outboard_type type,
                                                           outboard_array* result);
/* A float32 without dimensions, which in arithmetic takes the type of the other operand. */
OUTBOARD_API outboard_status outboard_array_scalar(outboard_device device, double value,
                                                   outboard_array* result);
/* The same elements in another queue. Two queues on one local device share them. */
OUTBOARD_API outboard_status outboard_array_to_device(outboard_array array, outboard_device device,
                                                      outboard_array* result);
OUTBOARD_API outboard_status outboard_array_free(outboard_array array);

/* Getting results. */

/* The layout's pointers are valid until the handle is freed. Computes nothing. */
OUTBOARD_API outboard_status outboard_array_get_layout(outboard_array array,
                                                       outboard_layout* layout);
/* Of its elements, without gaps. */
OUTBOARD_API outboard_status outboard_array_get_bytes(outboard_array array, size_t* bytes);
/* Queues the work that these arrays still need, and does not wait for it. */
OUTBOARD_API outboard_status outboard_array_evaluate(const outboard_array* arrays, size_t count);
/* Waits, and writes the elements in row order without gaps. `bytes` is their exact size. After a
 * failure `data` may hold anything. */
OUTBOARD_API outboard_status outboard_array_download(outboard_array array, void* data,
                                                     size_t bytes);

/* Sharing memory with other libraries, on a local device. */

/* An array over memory that is on the device already, with positive strides. Work that reads it
 * comes after what the GPU's default stream holds when that work is queued. Outboard never writes
 * to it. `release`, unless null, is called once when it is no longer used, even if this call fails.
 * That may happen on any thread and inside any call, so it must not call Outboard. */
OUTBOARD_API outboard_status outboard_array_borrow(outboard_device device,
                                                   const outboard_layout* layout, void* address,
                                                   void (*release)(void* context), void* context,
                                                   outboard_array* result);

#define OUTBOARD_NO_STREAM ((intptr_t)-1)

/* Queues the array's work, and gives the address of its first element, which is valid until the
 * handle is freed, even if the device is closed. Only read it while the array, or one computed from
 * it, is still in use. `stream` is a cudaStream_t or hipStream_t that will wait for the elements, 0
 * for the default stream or the CPU, or OUTBOARD_NO_STREAM. Your work on any stream but the default
 * one must have ended before you free the handle. */
OUTBOARD_API outboard_status outboard_array_lend(outboard_array array, intptr_t stream,
                                                 void** address);

/* Shapes and types. */

/* One extent may be -1, for what is left. */
OUTBOARD_API outboard_status outboard_reshape(outboard_array x, const int64_t* shape, int32_t rank,
                                              outboard_array* result);
/* Axis i of the result is axes[i] of x. Everywhere, a negative axis counts from the last. */
OUTBOARD_API outboard_status outboard_transpose(outboard_array x, const int64_t* axes, int32_t rank,
                                                outboard_array* result);
/* To any type that is not quantised. To an integer it rounds toward zero and saturates. */
OUTBOARD_API outboard_status outboard_cast(outboard_array x, outboard_type type,
                                           outboard_array* result);

/* Contiguous, and with memory of its own, which the three above need not give. */
OUTBOARD_API outboard_status outboard_copy(outboard_array x, outboard_array* result);

/* Arithmetic, on floats. Two different types give float32. Beside floats, integers take their type.
 */

typedef int32_t outboard_unary_operation;
enum {
  OUTBOARD_NEGATIVE = 0,
  OUTBOARD_ABS = 1,
  OUTBOARD_SQUARE = 2,
  OUTBOARD_SQRT = 3,
  OUTBOARD_RSQRT = 4,
  OUTBOARD_RECIPROCAL = 5,
  OUTBOARD_EXP = 6,
  OUTBOARD_EXPM1 = 7,
  OUTBOARD_LOG = 8,
  OUTBOARD_LOG1P = 9,
  OUTBOARD_SIN = 10,
  OUTBOARD_COS = 11,
  OUTBOARD_TANH = 12,
  OUTBOARD_ERF = 13,
  OUTBOARD_FLOOR = 14,
  OUTBOARD_CEIL = 15,
  OUTBOARD_TRUNC = 16,
  OUTBOARD_ROUND = 17, /* Halves go to the even neighbour. */
  OUTBOARD_RELU = 18,
  OUTBOARD_GELU = 19,
  OUTBOARD_GELU_TANH = 20,
  OUTBOARD_SILU = 21,
  OUTBOARD_SIGMOID = 22,
  OUTBOARD_ELU = 23,
  OUTBOARD_SOFTPLUS = 24,
  OUTBOARD_HARDSWISH = 25
};

OUTBOARD_API outboard_status outboard_unary(outboard_unary_operation operation, outboard_array x,
                                            outboard_array* result);

typedef int32_t outboard_binary_operation;
enum {
  OUTBOARD_ADD = 0,
  OUTBOARD_SUBTRACT = 1,
  OUTBOARD_MULTIPLY = 2,
  OUTBOARD_DIVIDE = 3,
  OUTBOARD_POWER = 4,
  OUTBOARD_MAXIMUM = 5,
  OUTBOARD_MINIMUM = 6
};

/* The shapes broadcast. */
OUTBOARD_API outboard_status outboard_binary(outboard_binary_operation operation,
                                             outboard_array left, outboard_array right,
                                             outboard_array* result);

typedef int32_t outboard_reduction;
enum {
  OUTBOARD_SUM = 0,
  OUTBOARD_MEAN = 1,
  OUTBOARD_MAX = 2,
  OUTBOARD_MIN = 3,
  /* These take one axis or all, and give the int32 position of the first extreme. */
  OUTBOARD_ARGMAX = 4,
  OUTBOARD_ARGMIN = 5
};

#define OUTBOARD_ALL_AXES (-1)

/* `axis_count` may be OUTBOARD_ALL_AXES. With `keep_axes`, those reduced stay as extents of 1. */
OUTBOARD_API outboard_status outboard_reduce(outboard_reduction reduction, outboard_array x,
                                             const int64_t* axes, int32_t axis_count,
                                             int32_t keep_axes, outboard_array* result);

OUTBOARD_API outboard_status outboard_softmax(outboard_array x, int64_t axis,
                                              outboard_array* result);
/* Along the last axis. `weight` and `bias` are vectors of its length, or null handles. */
OUTBOARD_API outboard_status outboard_layer_norm(outboard_array x, outboard_array weight,
                                                 outboard_array bias, double epsilon,
                                                 outboard_array* result);
OUTBOARD_API outboard_status outboard_rms_norm(outboard_array x, outboard_array weight,
                                               double epsilon, outboard_array* result);

/* As NumPy's. Two arrays of int8 give int32, and with weights the result has the other's type. */
OUTBOARD_API outboard_status outboard_matmul(outboard_array left, outboard_array right,
                                             outboard_array* result);

typedef struct {
  size_t size;
  /* Broadcasts to (..., H, T, S). Floats are added to the scores; of uint8, a zero hides a key. */
  outboard_array mask;
  const double* scale; /* Null for 1 / sqrt(D). */
  int32_t causal;      /* Query t sees the keys up to t + past. */
  int64_t past;
} outboard_attention_options;

/* query (..., H, T, D), key (..., h, S, D) and value (..., h, S, E) give (..., H, T, E). Each of
 * the h heads serves H / h neighbouring ones of the query. `options` may be null. */
OUTBOARD_API outboard_status outboard_attention(outboard_array query, outboard_array key,
                                                outboard_array value,
                                                const outboard_attention_options* options,
                                                outboard_array* result);

/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
