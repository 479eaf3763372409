#include "device/cpu/host.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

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
  return kibibytes.empty() ? total_memory_bytes() : std::stoull(kibibytes) * 1024;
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

}  // namespace outboard::cpu
