#include "api/handles.h"

#include <pthread.h>

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "api/barrier.h"

namespace outboard::api {
namespace {

std::atomic<bool> has_forked{false};

class HandleTable {
 public:
  // Never destroyed: handles may be used while the process exits.
  static HandleTable& instance() {
    static auto* const table = new HandleTable;
    return *table;
  }

  uint64_t add(std::shared_ptr<void> object, const HandleKind& kind) {
    const std::lock_guard lock(mutex_);
    entries_.emplace(last_id_ + 1, Entry{std::move(object), &kind});
    return ++last_id_;
  }

  std::shared_ptr<void> find(uint64_t id, const HandleKind& kind) {
    const std::lock_guard lock(mutex_);
    return checked(id, kind)->second.object;
  }

  std::shared_ptr<void> take(uint64_t id, const HandleKind& kind) {
    const std::lock_guard lock(mutex_);
    return std::move(entries_.extract(checked(id, kind)).mapped().object);
  }

 private:
  struct Entry {
    std::shared_ptr<void> object;
    const HandleKind* kind;
  };
  using Entries = std::unordered_map<uint64_t, Entry>;

  // A child must neither use nor destroy what it inherits: the sockets are still its parent's.
  HandleTable() {
    pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                   [] {
                     instance().last_inherited_id_ = instance().last_id_;
                     has_forked = instance().last_id_ > 0;
                     instance().mutex_.unlock();
                   });
  }

  Entries::iterator checked(uint64_t id, const HandleKind& kind) {
    const auto found = entries_.find(id);
    if (found != entries_.end() && found->second.kind == &kind && id > last_inherited_id_)
      return found;
    const char* given = id == 0                    ? "null"
                        : id > last_id_            ? "no handle"
                        : found == entries_.end()  ? "one that has been freed or closed"
                        : id <= last_inherited_id_ ? "one from before a fork"
                                                   : found->second.kind->name;
    throw HandleError(fmt::format("{} is needed, and this is {}", kind.name, given));
  }

  std::mutex mutex_;
  Entries entries_;
  uint64_t last_id_ = 0;
  uint64_t last_inherited_id_ = 0;
};

}  // namespace

uint64_t add_handle(std::shared_ptr<void> object, const HandleKind& kind) {
  return HandleTable::instance().add(std::move(object), kind);
}

std::shared_ptr<void> find_handle(uint64_t id, const HandleKind& kind) {
  return HandleTable::instance().find(id, kind);
}

std::shared_ptr<void> take_handle(uint64_t id, const HandleKind& kind) {
  return id == 0 ? nullptr : HandleTable::instance().take(id, kind);
}

bool is_forked_child() { return has_forked; }

}  // namespace outboard::api
