// The list of quantised formats, and dispatch from a Type to its description.
#pragma once

#include "tensor/blocks/f8_e4m3.h"
#include "tensor/blocks/iq1_m.h"
#include "tensor/blocks/iq1_s.h"
#include "tensor/blocks/iq2_s.h"
#include "tensor/blocks/iq2_xs.h"
#include "tensor/blocks/iq2_xxs.h"
#include "tensor/blocks/iq3_s.h"
#include "tensor/blocks/iq3_xxs.h"
#include "tensor/blocks/iq4_nl.h"
#include "tensor/blocks/iq4_xs.h"
#include "tensor/blocks/mxfp4.h"
#include "tensor/blocks/nvfp4.h"
#include "tensor/blocks/q1_0.h"
#include "tensor/blocks/q2_0.h"
#include "tensor/blocks/q2_k.h"
#include "tensor/blocks/q3_k.h"
#include "tensor/blocks/q4_0.h"
#include "tensor/blocks/q4_1.h"
#include "tensor/blocks/q4_k.h"
#include "tensor/blocks/q5_0.h"
#include "tensor/blocks/q5_1.h"
#include "tensor/blocks/q5_k.h"
#include "tensor/blocks/q6_k.h"
#include "tensor/blocks/q8_0.h"
#include "tensor/blocks/tq1_0.h"
#include "tensor/blocks/tq2_0.h"

namespace outboard {

template <typename... Formats>
struct FormatList {};

using BlockFormats = FormatList<Q4_K, Q6_K, Q8_0, Q5_K, Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL, Q2_K, Q3_K,
                                IQ4_XS, MXFP4, NVFP4, IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS,
                                IQ3_S, Q1_0, Q2_0, TQ1_0, TQ2_0, F8_E4M3>;

template <typename Format, typename... Formats>
OUTBOARD_PORTABLE constexpr bool is_listed(FormatList<Formats...> /*list*/) {
  return (std::is_same_v<Format, Formats> || ...);
}

/// Calls `visitor(Format{})` for the listed format of this type; false if there is none.
OUTBOARD_CALLS_EITHER_SIDE
template <typename Visitor, typename... Formats>
OUTBOARD_PORTABLE bool visit_format(FormatList<Formats...> /*list*/, Type type,
                                    const Visitor& visitor) {
  return ((type == Formats::kType && (visitor(Formats{}), true)) || ...);
}

}  // namespace outboard
