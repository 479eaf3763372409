/* gelu(x @ w + bias) on the device named by the argument.
 *
 *     cc examples/arrays/layer.c -Iinclude -Lbuild/lib -loutboard -o layer
 *     LD_LIBRARY_PATH=build/lib ./layer cpu
 */
#include <outboard/array.h>
#include <stdio.h>
#include <stdlib.h>

static void check(outboard_status status) {
  if (status == OUTBOARD_OK) return;
  fprintf(stderr, "%s\n", outboard_last_error());
  exit(1);
}

static outboard_array upload(outboard_device device, int64_t rows, int64_t columns,
                             const float* values) {
  const int64_t shape[] = {rows, columns};
  const outboard_layout layout = {OUTBOARD_FLOAT32, 2, shape, NULL};
  outboard_array array;
  check(outboard_array_upload(device, &layout, values, &array));
  return array;
}

int main(int argc, char** argv) {
  outboard_device device;
  check(outboard_device_open(argc > 1 ? argv[1] : NULL, NULL, &device));

  const outboard_array x = upload(device, 2, 3, (const float[]){1, 2, 3, 4, 5, 6});
  const outboard_array w = upload(device, 3, 2, (const float[]){1, 0, 0, 1, 0, 1});
  const outboard_array bias = upload(device, 1, 2, (const float[]){-2, -1.5F});

  outboard_array product, sum, y;
  check(outboard_matmul(x, w, &product));
  check(outboard_binary(OUTBOARD_ADD, product, bias, &sum));
  check(outboard_unary(OUTBOARD_GELU, sum, &y));
  /* What is freed before the work runs need never be stored. */
  const outboard_array operands[] = {x, w, bias, product, sum};
  for (int i = 0; i < 5; ++i) check(outboard_array_free(operands[i]));

  float result[2][2];
  check(outboard_array_download(y, result, sizeof result));
  for (int row = 0; row < 2; ++row) printf("%.3f %.3f\n", result[row][0], result[row][1]);

  check(outboard_array_free(y));
  check(outboard_device_close(device));
  return 0;
}
