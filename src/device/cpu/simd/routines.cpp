#include "device/cpu/simd/routines.h"

#include <vector>

namespace outboard::cpu::simd {

// Each is simd/table.cpp, compiled for one instruction set.
namespace avx512 {
void add_routines(std::vector<Routines>& list);
}
namespace avx2 {
void add_routines(std::vector<Routines>& list);
}
namespace portable {
void add_routines(std::vector<Routines>& list);
}

namespace {

// Asking the compiler and not Highway's library leaves the binaries free of that library.
std::vector<Routines> detect() {
  std::vector<Routines> list;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    avx512::add_routines(list);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    avx2::add_routines(list);
  }
  if (!__builtin_cpu_supports("ssse3")) return list;
#endif
  portable::add_routines(list);
  return list;
}

}  // namespace

std::span<const Routines> available_routines() {
  static const std::vector<Routines> list = detect();
  return list;
}

}  // namespace outboard::cpu::simd
