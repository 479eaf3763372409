// The list of quantised formats, and dispatch from a Type to its description.
#pragma once

#include "tensor/blocks/iq4_nl.h"
#include "tensor/blocks/q4_0.h"
#include "tensor/blocks/q4_1.h"
#include "tensor/blocks/q4_k.h"
#include "tensor/blocks/q5_0.h"
#include "tensor/blocks/q5_1.h"
#include "tensor/blocks/q5_k.h"
#include "tensor/blocks/q6_k.h"
#include "tensor/blocks/q8_0.h"

namespace outboard {

template <typename... Formats>
struct FormatList {};

using BlockFormats = FormatList<Q4_K, Q6_K, Q8_0, Q5_K, Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL>;

/// Calls `visitor(Format{})` for the listed format of this type; false if there is none.
OUTBOARD_CALLS_EITHER_SIDE
template <typename Visitor, typename... Formats>
OUTBOARD_PORTABLE bool visit_format(FormatList<Formats...> /*list*/, Type type,
                                    const Visitor& visitor) {
  return ((type == Formats::kType && (visitor(Formats{}), true)) || ...);
}

}  // namespace outboard
