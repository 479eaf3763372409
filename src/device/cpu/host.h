// What the operating system says of this machine, and its memory.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace outboard::cpu {

std::string processor_name();
uint64_t total_memory_bytes();
/// Includes caches that the system would give up.
uint64_t available_memory_bytes();

/// As std::aligned_alloc, but in huge pages where the size and the system allow.
void* allocate_pages(uint64_t bytes, uint64_t alignment);

/// Shared memory, mapped for reading and writing. Throws if the descriptor stands for less.
std::shared_ptr<std::byte> map_descriptor(int descriptor, uint64_t bytes);

}  // namespace outboard::cpu
