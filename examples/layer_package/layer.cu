// One layer's code object, for CUDA or HIP. The build defines
//   LAYER       its name
//   PARAMETERS  ParametersOfM or ParametersOfK
//   SLOTS       how many layers share it, if several do
//   IN_STEPS    if it is four kernels on fixed grids, and not one with a block for each window
#include "layer_package/prepare.h"
#include "layer_package/window.h"

#ifndef SLOTS
#define SLOTS 1
#endif

#define QUOTE_AS_IT_IS(name) #name
#define QUOTE(name) QUOTE_AS_IT_IS(name)
#define JOIN_AS_THEY_ARE(name, suffix) name##suffix
#define JOIN(name, suffix) JOIN_AS_THEY_ARE(name, suffix)

namespace outboard::example {
namespace {

constexpr int kWeightCount = weight_layout(shape_named(QUOTE(LAYER))).count;
constexpr int kTeams = shape_named(QUOTE(LAYER)).core > 64 ? 8 : 4;  // Of 32 threads.
constexpr int kThreads = 32 * kTeams;
constexpr int kPrepBlocks = 64;
constexpr int kPrepThreads = 128;  // The executor's choice.

EXAMPLE_GLOBAL const uint16_t* keys[SLOTS];
alignas(FourWeights) EXAMPLE_GLOBAL float prepared[SLOTS][round_up(kWeightCount, 4)];

EXAMPLE_DEVICE void run_window(const Arguments& arguments, Step step, int column, int row) {
  constexpr LayerShape kShape = shape_named(QUOTE(LAYER));
  constexpr WeightLayout kLayout = weight_layout(kShape);
  alignas(Quad) static EXAMPLE_SHARED uint16_t shared[shared_values(kShape)];
  const float* weights = prepared[slot_of(arguments.weights, keys, SLOTS)];
  const Team team{thread_z() * 32 + thread_x(), kThreads};
  Window(kShape, kLayout, arguments, weights, shared, team, column, row).run(step);
}

}  // namespace

extern "C" {

EXAMPLE_GLOBAL uint32_t d4r_block_z = kTeams;
EXAMPLE_GLOBAL uint32_t d4r_prep_blocks = kPrepBlocks;
EXAMPLE_GLOBAL uint32_t d4r_prep_key_slots = SLOTS;

EXAMPLE_KERNEL(kPrepThreads) void JOIN(LAYER, _prep)(PARAMETERS block) {
  constexpr WeightLayout kLayout = weight_layout(shape_named(QUOTE(LAYER)));
  const Team grid{block_x() * kPrepThreads + thread_x(), kPrepBlocks * kPrepThreads};
  const int slot = slot_of(block.weights, keys, SLOTS);
  if (grid.member == 0) keys[slot] = block.weights;
  prepare(kLayout, block.weights, prepared[slot], grid);
}

#ifndef IN_STEPS

EXAMPLE_KERNEL(kThreads) void LAYER(PARAMETERS block) {
  run_window(arguments_in(block), Step::whole, block_x(), block_y());
}

#else

constexpr int kGridColumns = 32;
constexpr int kGridRows = 24;

EXAMPLE_GLOBAL uint32_t d4r_grid_x = kGridColumns;
EXAMPLE_GLOBAL uint32_t d4r_grid_y = kGridRows;
// Post steps inherit d4r_grid_x and nothing else.
EXAMPLE_GLOBAL uint32_t d4r_post1_grid_y = kGridRows;
EXAMPLE_GLOBAL uint32_t d4r_post2_grid_y = kGridRows;
EXAMPLE_GLOBAL uint32_t d4r_post3_grid_y = kGridRows;
EXAMPLE_GLOBAL uint32_t d4r_post1_block_z = kTeams;
EXAMPLE_GLOBAL uint32_t d4r_post2_block_z = kTeams;
EXAMPLE_GLOBAL uint32_t d4r_post3_block_z = kTeams;

/// The grid does not depend on the picture, so a block takes every so many windows.
static EXAMPLE_DEVICE void run_step(const Arguments& arguments, Step step) {
  constexpr LayerShape kShape = shape_named(QUOTE(LAYER));
  static_assert(kShape.kind != Kind::encoder && kShape.result == kShape.core, "x waits there");
  for (int row = block_y(); row * kSide < arguments.height + arguments.shift_y; row += kGridRows) {
    for (int column = block_x(); column * kSide < arguments.width + arguments.shift_x;
         column += kGridColumns) {
      run_window(arguments, step, column, row);
    }
  }
}

EXAMPLE_KERNEL(kThreads) void LAYER(PARAMETERS block) {
  run_step(arguments_in(block), Step::embed);
}
EXAMPLE_KERNEL(kThreads) void JOIN(LAYER, _post1)(PARAMETERS block) {
  run_step(arguments_in(block), Step::attend);
}
EXAMPLE_KERNEL(kThreads) void JOIN(LAYER, _post2)(PARAMETERS block) {
  run_step(arguments_in(block), Step::feed_forward);
}
EXAMPLE_KERNEL(kThreads) void JOIN(LAYER, _post3)(PARAMETERS block) {
  run_step(arguments_in(block), Step::finish);
}

#endif

}  // extern "C"
}  // namespace outboard::example
