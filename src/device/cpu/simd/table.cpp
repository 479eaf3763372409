// All routines for the instruction set that OUTBOARD_SIMD names. They are one translation unit
// because reading the processor's intrinsics takes the compiler longer than most of them do.
#include <hwy/highway.h>

#include <vector>

#include "device/cpu/simd/routines.h"

#if HWY_TARGET != HWY_SCALAR
#include "device/cpu/simd/expanded_products.h"
#include "device/cpu/simd/float_products.h"
#include "device/cpu/simd/rows.h"
#endif

#define OUTBOARD_QUOTE(word) #word
#define OUTBOARD_NAME_OF(macro) OUTBOARD_QUOTE(macro)

namespace outboard::cpu::simd::OUTBOARD_SIMD {

void add_routines([[maybe_unused]] std::vector<Routines>& list) {
#if HWY_TARGET != HWY_SCALAR
  list.push_back({OUTBOARD_NAME_OF(OUTBOARD_SIMD), kPanelWidth, kRowRoutines, kFloatRoutines,
                  kQuantisedRoutines});
#endif
}

}  // namespace outboard::cpu::simd::OUTBOARD_SIMD
