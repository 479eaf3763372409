// The device memory behind one queue's arrays.
#pragma once

#include <deque>
#include <list>
#include <mutex>
#include <unordered_map>

#include "api/arrays/plan_cache.h"
#include "api/arrays/pool.h"

namespace outboard::arrays {

struct Holding {
  enum class Origin : uint8_t { pool, weight, borrowed };

  Origin origin;
  Region region;
  Memory shared;  ///< The address of a region that is borrowed, or has been lent.
};

/// Where leases end up. Dropping an array thus never waits for its queue, which may be busy.
struct Returns {
  std::mutex mutex;
  std::list<Holding> holdings;
};

/// A region that is an array's own until this is destroyed, on any thread, even after the store.
class Lease {
 public:
  Lease(Holding holding, const std::shared_ptr<Returns>& returns)
      : holding_{std::move(holding)}, returns_(returns) {}
  ~Lease();
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  Region region() const { return holding_.front().region; }
  bool is_borrowed() const { return holding_.front().origin == Holding::Origin::borrowed; }
  /// Null unless someone else can reach the region too.
  const Memory& shared() const { return holding_.front().shared; }

 private:
  friend class Store;

  std::list<Holding> holding_;  // One, in a list so that returning it cannot fail.
  std::weak_ptr<Returns> returns_;
};

struct MemoryUse {
  uint64_t in_use_bytes = 0;
  uint64_t peak_bytes = 0;
  uint64_t pooled_bytes = 0;
  double fragmentation = 0;
};

/// For one thread at a time. The workspace's order makes it safe to use a region again at once.
class Store {
 public:
  /// Graphs that are built between two calls of `begin_graph` may use this many constants.
  static constexpr size_t kConstantsPerGraph = 2048;

  explicit Store(std::unique_ptr<Workspace> workspace) : workspace_(std::move(workspace)) {}

  Workspace& workspace() const { return *workspace_; }

  std::unique_ptr<Lease> allocate(uint64_t bytes);
  /// A buffer of its own, since the runtime may repack it.
  std::unique_ptr<Lease> allocate_weight(uint64_t bytes);
  /// `memory` is dropped once the lease has been, and the work that read it has ended.
  std::unique_ptr<Lease> borrow(Memory memory, uint64_t bytes);

  /// Makes the lease `shared`. Its region is used again only after the default stream's work.
  void lend(Lease& lease);

  void begin_graph();
  /// Where an f32 with this value lies.
  Region constant(float value);
  void run(const Graph& graph);

  /// Takes back the leases that have ended.
  void collect();
  /// Frees all that no array needs, plans and constants included.
  void trim();
  MemoryUse use() const;

 private:
  struct Import {
    Region region;
    int leases = 0;
  };
  struct Retiring {
    FenceId last_use;
    Memory owner;
  };
  using ImportKey = std::pair<const std::byte*, uint64_t>;

  template <typename Action>
  auto with_room(const Action& action);
  Region take_from_pool(uint64_t bytes);
  std::unique_ptr<Lease> lease(Holding holding);
  void free_buffer(BufferId buffer);
  void free_idle_slabs();
  void free_idle_imports();

  // These two outlive the workspace, whose work may still read the memory that they hold.
  std::shared_ptr<Returns> returns_ = std::make_shared<Returns>();
  std::deque<Retiring> retiring_;

  std::unique_ptr<Workspace> workspace_;
  PlanCache plans_{*workspace_};
  Pool pool_;
  // They own nothing, and stay while idle: a tensor that comes again then finds its plans.
  std::map<ImportKey, Import> imports_;
  size_t idle_imports_ = 0;
  // Of whole buffers, and kept as long as those: dropping an export makes the host wait.
  std::unordered_map<BufferId, Memory> exports_;
  std::optional<Region> constant_table_;
  std::unordered_map<uint32_t, Region> constants_;
  uint64_t in_use_bytes_ = 0;
  uint64_t peak_bytes_ = 0;
};

}  // namespace outboard::arrays
