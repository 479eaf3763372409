#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "base/error.h"

namespace outboard::check {

/// Whether the call throws an Error of this code, whose message contains `words`.
inline testing::AssertionResult refuses(const std::function<void()>& call, std::string_view words,
                                        ErrorCode code = ErrorCode::invalid_argument) {
  try {
    call();
  } catch (const Error& error) {
    const bool matches = error.code() == code &&
                         std::string_view(error.what()).find(words) != std::string_view::npos;
    return testing::AssertionResult(matches)
           << "it threw code " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "it did not throw";
}

}  // namespace outboard::check
