// The objects that C callers hold, by numbers that are never used twice.
//
//     struct Model { static constexpr HandleKind kKind{"a model"}; ... };
//     result.id = add_handle(std::make_shared<Model>(...));
//     const std::shared_ptr<Model> model = find_handle<Model>(handle.id);
//     take_handle<Model>(handle.id);
//
// A call keeps its object alive, so another thread may free the handle meanwhile.
#pragma once

#include <cstdint>
#include <memory>

namespace outboard::api {

/// Kinds are told apart by their address.
struct HandleKind {
  const char* name;  ///< With its article.
};

uint64_t add_handle(std::shared_ptr<void> object, const HandleKind& kind);
std::shared_ptr<void> find_handle(uint64_t id, const HandleKind& kind);
std::shared_ptr<void> take_handle(uint64_t id, const HandleKind& kind);

template <typename T>
uint64_t add_handle(std::shared_ptr<T> object) {
  return add_handle(std::move(object), T::kKind);
}

/// Throws a HandleError for a handle that is null, stale or of another kind.
template <typename T>
std::shared_ptr<T> find_handle(uint64_t id) {
  return std::static_pointer_cast<T>(find_handle(id, T::kKind));
}

/// Like `find_handle`, and makes the handle stale. The null handle gives null.
template <typename T>
std::shared_ptr<T> take_handle(uint64_t id) {
  return std::static_pointer_cast<T>(take_handle(id, T::kKind));
}

/// Whether this process is the child of a fork that came after the first handle was made. The
/// threads and GPU contexts behind the parent's devices are not here.
bool is_forked_child();

}  // namespace outboard::api
