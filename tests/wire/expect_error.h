#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "base/error.h"

namespace outboard {

/// Whether `action` throws an Error of this code whose message has every one of `phrases`.
inline testing::AssertionResult fails_with(ErrorCode code,
                                           std::initializer_list<std::string_view> phrases,
                                           const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    bool matches = error.code() == code;
    for (const std::string_view phrase : phrases) {
      matches &= std::string_view(error.what()).find(phrase) != std::string_view::npos;
    }
    return testing::AssertionResult(matches)
           << "code " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace outboard
