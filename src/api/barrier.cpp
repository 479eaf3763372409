#include "api/barrier.h"

#include <array>
#include <new>

#include "base/version.h"

namespace outboard::api {
namespace {

constexpr size_t kMaxStructBytes = 1 << 16;

// Of fixed size: reporting must not fail when memory has run out, or while the thread ends.
thread_local std::array<char, 4096> last_error{};

outboard_status keep_failure(outboard_status status, std::string_view message) {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = 0;
  return status;
}

static_assert(static_cast<int>(ErrorCode::invalid_argument) == OUTBOARD_INVALID_ARGUMENT &&
              static_cast<int>(ErrorCode::protocol) == OUTBOARD_PROTOCOL_ERROR);

}  // namespace

outboard_status report_current_exception() noexcept {
  try {
    throw;
  } catch (const HandleError& error) {
    return keep_failure(OUTBOARD_INVALID_HANDLE, error.what());
  } catch (const Error& error) {
    return keep_failure(static_cast<outboard_status>(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return keep_failure(OUTBOARD_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception& error) {
    return keep_failure(OUTBOARD_OTHER_FAILURE, error.what());
  } catch (...) {
    return keep_failure(OUTBOARD_OTHER_FAILURE, "an unknown exception");
  }
}

size_t size_of_struct(const void* given, const char* name) {
  const size_t size = non_null(static_cast<const size_t*>(given), name);
  require(size > sizeof size && size <= kMaxStructBytes,
          "the `size` of `{}` is {}: set it to the struct's sizeof", name, size);
  return size;
}

}  // namespace outboard::api

int32_t outboard_api_version() { return OUTBOARD_API_VERSION; }

const char* outboard_version() { return outboard::version(); }

const char* outboard_last_error() { return outboard::api::last_error.data(); }
