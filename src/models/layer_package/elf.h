// As much of 64-bit ELF as GPU code objects need. Not every client's system has <elf.h>.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace outboard::layer_package::elf {

inline constexpr std::string_view kMagic = "\177ELF";
inline constexpr uint8_t k64Bits = 2;
inline constexpr uint8_t kLittleEndian = 1;
inline constexpr uint16_t kCudaMachine = 190;
inline constexpr uint16_t kAmdGpuMachine = 224;

// Types of section.
inline constexpr uint32_t kSymbols = 2;
inline constexpr uint32_t kNotes = 7;
inline constexpr uint32_t kZeros = 8;
inline constexpr uint32_t kDynamicSymbols = 11;
inline constexpr uint32_t kFirstOfProcessor = 0x7000'0000;

// Types of symbol.
inline constexpr int kObject = 1;
inline constexpr int kFunction = 2;

struct Header {
  std::array<char, 4> magic;
  uint8_t word_size, byte_order, format_version, system, system_version;
  std::array<uint8_t, 7> padding;
  uint16_t type, machine;
  uint32_t version;
  uint64_t entry, segments_offset, sections_offset;
  uint32_t flags;
  uint16_t bytes, segment_bytes, segment_count, section_bytes, section_count, names_section;
};

struct Segment {
  uint32_t type, flags;
  uint64_t offset, address, physical_address, file_bytes, memory_bytes, alignment;
};

struct Section {
  uint32_t name, type;
  uint64_t flags, address, offset, bytes;
  uint32_t link, info;
  uint64_t alignment, entry_bytes;
};

struct Symbol {
  uint32_t name;
  uint8_t info, other;
  uint16_t section;
  uint64_t value, bytes;

  int type() const { return info & 0xf; }
  bool lies_in_a_section() const { return section != 0 && section < 0xff00; }
};

static_assert(sizeof(Header) == 64 && sizeof(Segment) == 56 && sizeof(Section) == 64 &&
              sizeof(Symbol) == 24);

}  // namespace outboard::layer_package::elf
