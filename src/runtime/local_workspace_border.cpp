// The part of a local workspace that shares memory and order with other users of the device.
#include <utility>

#include "runtime/engine_core.h"
#include "runtime/local_workspace.h"

namespace outboard {
namespace {

/// Keeps the engine alive, and on its device. The members go in the reverse order.
struct Tie {
  std::shared_ptr<Engine> engine;
  std::shared_ptr<void> count;
};

std::shared_ptr<void> tie_to(std::shared_ptr<Engine> engine, EngineCore& core) {
  return std::make_shared<Tie>(Tie{std::move(engine), core.tie()});
}

/// The same object. It is destroyed on its device, after `last_step`, and before the tie.
template <typename Object>
std::shared_ptr<Object> tied(std::shared_ptr<Object> object, std::shared_ptr<void> tie,
                             Device& device, void (Device::*last_step)() noexcept = nullptr) {
  Object* address = object.get();
  return {address, [object = std::move(object), tie = std::move(tie), &device,
                    last_step](Object* /*address*/) mutable {
            const DeviceScope scope = device.enter();
            if (last_step != nullptr) (device.*last_step)();
            object.reset();
            tie.reset();
          }};
}

void require_sound(const ForeignMemory& foreign) {
  require(foreign.bytes > 0, "imported memory cannot be empty");
  if (foreign.address) {
    require(foreign.descriptor < 0, "imported memory has an address or a descriptor, not both");
    const auto first = reinterpret_cast<uintptr_t>(foreign.address.get());
    require(foreign.bytes <= UINTPTR_MAX - first, "there is no room for {} bytes at address {:#x}",
            foreign.bytes, first);
    return;
  }
  require(foreign.descriptor >= 0, "imported memory needs an address or a descriptor");
  require(foreign.offset <= foreign.allocation_bytes &&
              foreign.bytes <= foreign.allocation_bytes - foreign.offset,
          "the imported memory is too small: it has {} bytes, and {} are needed from offset {}",
          foreign.allocation_bytes, foreign.bytes, foreign.offset);
}

}  // namespace

Region LocalWorkspace::import_memory(const ForeignMemory& foreign) {
  require_sound(foreign);
  Region region;
  tenant_->call([&](ResidentWorkspace& resident) {
    Device& device = tenant_->core().pool().device();
    const Memory memory =
        tied(device.import_memory(foreign), tie_to(engine_, tenant_->core()), device);
    region = resident.import_memory(last_buffer_ + 1, memory, foreign.bytes);
  });
  ++last_buffer_;
  allocated_bytes_ += region.offset + region.bytes;
  return region;
}

Memory LocalWorkspace::export_memory(Region region) {
  Memory memory;
  tenant_->call([&](ResidentWorkspace& resident) {
    memory = tied(resident.export_memory(region), tie_to(engine_, tenant_->core()),
                  tenant_->core().pool().device(), &Device::await_default_stream);
  });
  return memory;
}

std::shared_ptr<Event> LocalWorkspace::mark() {
  std::shared_ptr<Event> event;
  with_stream([&](Device& device, Stream& stream) {
    event = tied<Event>(stream.record(), tie_to(engine_, tenant_->core()), device);
  });
  return event;
}

void LocalWorkspace::follow(Event& mark) {
  with_stream([&](Device& /*device*/, Stream& stream) { stream.follow(mark); });
}

NativeStream LocalWorkspace::native_stream() {
  NativeStream native{};
  with_stream([&](Device& /*device*/, Stream& stream) { native = stream.native(); });
  return native;
}

void LocalWorkspace::follow(NativeStream stream) {
  with_stream([&](Device& /*device*/, Stream& own) { own.follow_native(stream); });
}

void LocalWorkspace::lead(NativeStream stream) {
  with_stream([&](Device& /*device*/, Stream& own) { own.lead_native(stream); });
}

std::shared_ptr<Semaphore> LocalWorkspace::import_semaphore(const ForeignSemaphore& foreign) {
  std::shared_ptr<Semaphore> semaphore;
  with_stream([&](Device& device, Stream& /*stream*/) {
    semaphore =
        tied<Semaphore>(device.import_semaphore(foreign), tie_to(engine_, tenant_->core()), device);
  });
  return semaphore;
}

void LocalWorkspace::follow(Semaphore& semaphore, uint64_t value) {
  with_stream([&](Device& /*device*/, Stream& own) { own.follow_semaphore(semaphore, value); });
}

void LocalWorkspace::lead(Semaphore& semaphore, uint64_t value) {
  with_stream([&](Device& /*device*/, Stream& own) { own.lead_semaphore(semaphore, value); });
}

void LocalWorkspace::with_stream(const std::function<void(Device&, Stream&)>& action) {
  tenant_->call([&](ResidentWorkspace& resident) {
    action(tenant_->core().pool().device(), resident.stream());
  });
}

}  // namespace outboard
