// The part of the engine that lets go of the device and takes it again.
#include <algorithm>
#include <utility>

#include "base/log.h"
#include "device/local_devices.h"
#include "runtime/engine_core.h"

namespace outboard {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::seconds kPatienceWithWork = 120s;
constexpr const char* kUntilAcquire = "until someone runs `outboard acquire`";

}  // namespace

/// Has the gate to itself. Unless told otherwise, it leaves the state as it found it.
class EngineCore::Handover {
 public:
  Handover(EngineCore& core, DeviceState passing, std::chrono::milliseconds patience)
      : core_(core), state_(core.state_), reason_(core.reason()) {
    // The state stays until calls under way have ended, but the clients that wait are told.
    const char* verb = passing == DeviceState::releasing ? "released" : "acquired";
    const std::string reason = fmt::format("{} is being {}", core.pool_.info().name, verb);
    if (patience.count() > 0) core_.set_state(state_, reason);
    entered_ = core_.gate_.try_lock_for(patience);
    if (entered_) core_.set_state(passing, reason);
  }
  ~Handover() {
    core_.note_use();
    core_.set_state(state_, std::move(reason_));
    if (entered_) core_.gate_.unlock();
  }
  Handover(const Handover&) = delete;
  Handover& operator=(const Handover&) = delete;

  bool entered() const { return entered_; }
  void require_entered() const {
    require(entered_, "running work did not end within {} s, and nothing has changed",
            kPatienceWithWork.count());
    core_.require_healthy();
  }
  void end_in(DeviceState state, std::string reason = {}) {
    state_ = state;
    reason_ = std::move(reason);
  }

 private:
  EngineCore& core_;
  DeviceState state_;
  std::string reason_;
  bool entered_ = false;
};

void EngineCore::release(bool keep_memory) {
  const std::lock_guard lock(handover_mutex_);
  require_healthy();
  const DeviceState before = state_;
  const std::string name = pool_.info().name;
  require(before != DeviceState::paused || keep_memory,
          "{} is paused with its memory kept: acquire it, then release it", name);
  const bool let_go = before == DeviceState::released || before == DeviceState::paused;
  if (let_go && !release_step_failed_) return;

  Handover handover(*this, DeviceState::releasing, kPatienceWithWork);
  handover.require_entered();
  require(ties_ == 0,
          "cannot release {} while its memory is shared with other code in this process: free the "
          "imported buffers, and drop the exported ones",
          name);
  if (before == DeviceState::active) {
    const DeviceScope scope = pool_.enter();
    try {
      keep_memory ? finish_work() : leave_device();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::device_failure) check_health(error);
      const bool any_absent = std::ranges::any_of(
          tenants(), [](const Tenant* tenant) { return tenant->absent_since().has_value(); });
      fail(error.code(), "cannot release {}, and nothing has changed: {}{}", name, error.what(),
           any_absent ? ". `release --drop-absent` gives up the state of clients that are away"
                      : "");
    }
    ++releases_;
  }
  const DeviceState after = pool_.is_attached() ? DeviceState::paused : DeviceState::released;
  log::info("{} is {}", name, to_string(after));
  hand_over(handover, after, fmt::format("{} is {} {}", name, to_string(after), kUntilAcquire));
}

void EngineCore::release_if_idle() {
  const auto is_idle = [this] {
    return options_.idle_release.count() > 0 &&
           Clock::now() >= last_use_.load() + options_.idle_release;
  };
  if (!is_idle()) return;
  const std::lock_guard lock(handover_mutex_);
  if (state_ != DeviceState::active) return;
  Handover handover(*this, DeviceState::releasing, 0ms);
  if (!handover.entered() || !is_idle() || ties_ > 0) return;
  const std::string name = pool_.info().name;
  try {
    leave_device();
  } catch (const Error& error) {
    fail(error.code(), "cannot release the idle {}: {}", name, error.what());
  }
  ++releases_;
  log::info("{} was idle, and is released until a client needs it", name);
  hand_over(handover, DeviceState::idle, {});
}

void EngineCore::hand_over(Handover& handover, DeviceState state, std::string reason) {
  handover.end_in(state, std::move(reason));
  try {
    run_release_step();
  } catch (const Error& error) {
    fail(error.code(), "{} is {}, but the owner's step failed: {}", pool_.info().name,
         state == DeviceState::paused ? "paused" : "released", error.what());
  }
}

void EngineCore::acquire(const std::string& device) {
  const std::lock_guard lock(handover_mutex_);
  require_healthy();
  const DeviceState before = state_;
  const std::string current = pool_.info().name;
  std::string name = device == "gpu" ? "gpu:0" : device;
  if (name.empty()) name = current;
  require(name == current || is_local_device_name(name),
          "'{}' is not a device of the server's machine: use auto, cpu, gpu or gpu:N", name);
  require(!pool_.is_attached() || name == current || name == "auto",
          "the server holds {}: release that, without --keep-memory, before it takes {}", current,
          name);
  if (before == DeviceState::active) return;

  Handover handover(*this, DeviceState::acquiring, kPatienceWithWork);
  handover.require_entered();
  try {
    if (before == DeviceState::paused) {
      run_acquire_step(current);
      const DeviceScope scope = pool_.enter();
      closed_while_paused_.clear();
    } else {
      take_device(name, run_acquire_step(name), /*all_or_nothing=*/true);
    }
  } catch (const Error& error) {
    fail(error.code(), "cannot acquire {}, which stays {}: {}", name,
         before == DeviceState::paused ? "paused" : "released", error.what());
  }
  ++acquires_;
  handover.end_in(DeviceState::active);
  log::info("acquired {}", pool_.info().summary());
}

bool EngineCore::wake() {
  const std::lock_guard lock(handover_mutex_);
  if (state_ != DeviceState::idle) return false;
  Handover handover(*this, DeviceState::acquiring, kPatienceWithWork);
  handover.require_entered();
  const std::string name = pool_.info().name;
  // Trying again by itself would run the owner's steps twice a second.
  const auto stay_released = [&](const Error& error) {
    handover.end_in(DeviceState::released,
                    fmt::format("{} stays released {}: {}", name, kUntilAcquire, error.what()));
    log::error("{} stays released: {}", name, error.what());
  };
  bool ran_step = false;
  try {
    ran_step = run_acquire_step(name);
  } catch (const Error& error) {
    stay_released(error);
    return false;
  }
  try {
    take_device(name, ran_step, /*all_or_nothing=*/false);
  } catch (const Error& error) {
    if (ran_step && (options_.on_acquire || options_.on_release)) stay_released(error);
    fail(error.code(), "cannot take {}: {}", name, error.what());
  }
  ++acquires_;
  handover.end_in(DeviceState::active);
  log::debug("took {} for a client", name);
  return true;
}

void EngineCore::finish_work() {
  for (const Tenant* tenant : tenants()) {
    if (tenant->resident() != nullptr) tenant->resident()->synchronize();
  }
}

// Copies first, so that a failure has changed nothing.
void EngineCore::leave_device() {
  std::vector<std::pair<Tenant*, WorkspaceImage>> images;
  try {
    for (Tenant* tenant : tenants()) {
      if (tenant->resident() != nullptr) images.emplace_back(tenant, tenant->resident()->save());
    }
    weights_.secure_all();
  } catch (...) {
    weights_.trim_host();
    throw;
  }
  for (auto& [tenant, image] : images) tenant->displace(std::move(image));
  close_device();
}

void EngineCore::close_device() {
  weights_.leave_device();
  if (options_.owns_process) pool_.device().hand_back();
  pool_.detach();
}

void EngineCore::take_device(const std::string& name, bool ran_step, bool all_or_nothing) {
  const DeviceInfo before = pool_.info();
  try {
    pool_.attach(options_.open_device ? options_.open_device(name)
                                      : open_local_device(name).device);
    bring_back_tenants(all_or_nothing);
  } catch (...) {
    for (Tenant* tenant : tenants()) tenant->undo_move_in();
    if (pool_.is_attached()) close_device();
    pool_.describe_as(before);
    if (ran_step) run_release_step();
    throw;
  }
}

// All at once, or newcomers could take the memory of a client that is only quiet. One that was off
// the device anyway, or is over a quota that has been lowered, waits for room by itself.
void EngineCore::bring_back_tenants(bool all_or_nothing) {
  const DeviceScope scope = pool_.enter();
  const std::vector<Tenant*> all = tenants();
  for (Tenant* tenant : all) {
    if (!tenant->is_displaced() || tenant->absent_since()) continue;
    try {
      tenant->move_in();
    } catch (const OverQuota&) {
      continue;
    } catch (const Error& error) {
      if (all_or_nothing || error.code() != ErrorCode::out_of_memory) throw;
    }
  }
  for (Tenant* tenant : all) {
    tenant->settle();
  }
  weights_.trim_host();
}

// They are for the GPU, which stays with its owner while the CPU stands in.
bool EngineCore::has_owner_steps(const std::string& device) const {
  return device != "cpu" || first_device_ == "cpu";
}

void EngineCore::run_release_step() {
  if (!has_owner_steps(pool_.info().name) || (with_owner_ && !release_step_failed_)) return;
  with_owner_ = true;
  release_step_failed_ = true;
  if (options_.on_release) options_.on_release();
  release_step_failed_ = false;
}

bool EngineCore::run_acquire_step(const std::string& device) {
  if (!with_owner_ || !has_owner_steps(device)) return false;
  try {
    if (options_.on_acquire) options_.on_acquire();
  } catch (const Error& error) {
    fail(error.code(), "the owner's step failed: {}", error.what());
  }
  with_owner_ = false;
  release_step_failed_ = false;
  return true;
}

}  // namespace outboard
