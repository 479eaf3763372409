#include "device/cpu/host.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace outboard::cpu {
namespace {

// The value of a "key: value" line; empty where the system has no such file.
std::string field(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const size_t value = line.find_first_not_of(" \t", line.find(':') + 1);
    if (line.starts_with(key) && value != std::string::npos) return line.substr(value);
  }
  return {};
}

uint64_t number_in(const std::string& path, std::string_view key, uint64_t otherwise) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key) && std::isdigit(line[key.size()]) != 0)
      return std::stoull(line.substr(key.size()));
  }
  return otherwise;
}

// A container or a service may be allowed less than the machine has, and is killed past that.
uint64_t room_in_control_groups() {
  uint64_t room = UINT64_MAX;
  std::string group = field("/proc/self/cgroup", "0::");
  for (group.erase(0, 1); !group.empty();
       group.erase(std::min(group.rfind('/'), group.size() - 1))) {
    const std::string files = "/sys/fs/cgroup" + group + "/memory.";
    const uint64_t limit = number_in(files + "max", "", UINT64_MAX);
    if (limit == UINT64_MAX) continue;
    const uint64_t cached = number_in(files + "stat", "active_file ", 0) +
                            number_in(files + "stat", "inactive_file ", 0);
    const uint64_t used = number_in(files + "current", "", 0);
    room = std::min(room, limit + cached - std::min(limit + cached, used));
  }
  return room;
}

}  // namespace

std::string processor_name() {
  const std::string name = field("/proc/cpuinfo", "model name");
  return name.empty() ? "CPU" : name;
}

uint64_t total_memory_bytes() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGE_SIZE);
}

uint64_t available_memory_bytes() {
  const std::string kibibytes = field("/proc/meminfo", "MemAvailable");
  const uint64_t free = kibibytes.empty() ? total_memory_bytes() : std::stoull(kibibytes) * 1024;
  return std::min(free, room_in_control_groups());
}

// A token reads every weight once, and with small pages misses the address cache on each page.
void* allocate_pages(uint64_t bytes, uint64_t alignment) {
  constexpr uint64_t kHugePage = 2 << 20;
  void* memory = nullptr;
  if (posix_memalign(&memory, bytes < kHugePage ? alignment : kHugePage, bytes) != 0)
    return nullptr;
#ifdef MADV_HUGEPAGE
  if (bytes >= kHugePage) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return memory;
}

std::shared_ptr<std::byte> map_descriptor(int descriptor, uint64_t bytes) {
  const auto check = [descriptor](bool succeeded) {
    if (succeeded) return;
    const std::string reason = std::generic_category().message(errno);
    fail(ErrorCode::invalid_argument, "cannot map descriptor {}: {}", descriptor, reason);
  };
  struct stat status{};
  check(fstat(descriptor, &status) == 0);
  require(!S_ISCHR(status.st_mode),
          "descriptor {} is not shared memory: what Vulkan exports needs its GPU, not the CPU",
          descriptor);
  require(std::cmp_greater_equal(status.st_size, bytes),
          "the imported memory is too small: descriptor {} has {} bytes, not {}", descriptor,
          status.st_size, bytes);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  check(memory != MAP_FAILED);
  return {static_cast<std::byte*>(memory), [bytes](std::byte* first) { munmap(first, bytes); }};
}

}  // namespace outboard::cpu
