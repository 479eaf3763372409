#pragma once

#include <span>
#include <string>

#include "check/trial.h"

namespace outboard::check {

struct Verdict {
  std::string problem;  ///< Empty if all is well.
  double margin = 0;    ///< The largest error of any row, as a share of what is allowed.
};

/// Judges a trial's data buffer after a run against what the reference made of it. Each result is
/// compared row by row, as far as later nodes left it standing; all other bytes must be equal.
Verdict compare(const Trial& trial, std::span<const std::byte> got,
                std::span<const std::byte> expected);

}  // namespace outboard::check
