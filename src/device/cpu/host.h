// What the operating system says of this machine.
#pragma once

#include <cstdint>
#include <string>

namespace outboard::cpu {

std::string processor_name();
uint64_t total_memory_bytes();
/// Includes caches that the system would give up.
uint64_t available_memory_bytes();

}  // namespace outboard::cpu
