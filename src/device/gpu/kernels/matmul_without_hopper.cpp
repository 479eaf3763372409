// In place of the *_hopper.cu files, for modules that never report Capabilities::warpgroup_mma.
#include "base/error.h"
#include "device/gpu/kernels/attention.h"
#include "device/gpu/kernels/matmul_tiling.h"

namespace outboard::gpu {

void add_hopper_product(Launches& /*launches*/, const TiledProduct& /*product*/,
                        int /*block_tokens*/) {
  fail(ErrorCode::unsupported, "this build has no warpgroup kernels");
}

bool add_hopper_attention(Launches& /*launches*/, const Attention& /*attention*/) { return false; }

}  // namespace outboard::gpu
