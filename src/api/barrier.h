// Between C and C++: exceptions become statuses, and pointers and growing structs are checked.
#pragma once

#include <outboard/outboard.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>

#include "base/error.h"

namespace outboard::api {

/// Is reported as OUTBOARD_INVALID_HANDLE.
class HandleError : public Error {
 public:
  explicit HandleError(const std::string& message) : Error(ErrorCode::invalid_argument, message) {}
};

/// In a catch block: keeps the message for outboard_last_error.
outboard_status report_current_exception() noexcept;

/// The body of every C function that can fail.
template <typename Action>
outboard_status guarded(const Action& action) noexcept {
  try {
    action();
    return OUTBOARD_OK;
  } catch (...) {
    return report_current_exception();
  }
}

/// Call it before the work, so that nothing is made that cannot be handed over.
template <typename T>
T& non_null(T* pointer, const char* name) {
  require(pointer != nullptr, "`{}` is null", name);
  return *pointer;
}

template <typename T>
std::span<T> span_of(T* first, size_t count, const char* name) {
  require(first != nullptr || count == 0, "`{}` is null", name);
  return {first, count};
}

inline std::string_view text_or(const char* text, std::string_view absent) {
  return text != nullptr ? text : absent;
}

inline void require_known_flags(uint64_t flags, uint64_t known, const char* name) {
  if ((flags & ~known) != 0)
    fail(ErrorCode::unsupported, "`{}` sets a flag that this version does not know", name);
}

/// Checks the `size` that a struct starts with, and returns it.
size_t size_of_struct(const void* given, const char* name);

/// A caller's struct as this version knows it. Fields that an older caller lacks are zero, and
/// those of a newer one must be.
template <typename Struct>
Struct read_struct(const Struct* given, const char* name) {
  const std::span bytes(reinterpret_cast<const char*>(given), size_of_struct(given, name));
  const size_t shared = std::min(bytes.size(), sizeof(Struct));
  if (std::ranges::any_of(bytes.subspan(shared), [](char byte) { return byte != 0; }))
    fail(ErrorCode::unsupported, "`{}` sets a field that this version does not know", name);
  Struct known{};
  std::memcpy(&known, given, shared);
  return known;
}

/// Like `read_struct`, and null gives the defaults.
template <typename Struct>
Struct read_options(const Struct* given) {
  return given != nullptr ? read_struct(given, "options") : Struct{};
}

/// Fills the fields that both sides know, and sets `size` to how far those reach.
template <typename Struct>
void write_struct(Struct* given, Struct known, const char* name) {
  known.size = std::min(size_of_struct(given, name), sizeof(Struct));
  std::memcpy(given, &known, known.size);
}

}  // namespace outboard::api
