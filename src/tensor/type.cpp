#include "tensor/type.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"
#include "tensor/blocks/formats.h"

namespace outboard {
namespace {

template <typename... Formats>
constexpr auto make_table(FormatList<Formats...> /*formats*/) {
  return std::array{
      TypeInfo{Type::f32, "f32", 1, 4, 4, true},
      TypeInfo{Type::f16, "f16", 1, 2, 2, true},
      TypeInfo{Type::bf16, "bf16", 1, 2, 2, true},
      TypeInfo{Type::i8, "i8", 1, 1, 1, false},
      TypeInfo{Type::i16, "i16", 1, 2, 2, false},
      TypeInfo{Type::i32, "i32", 1, 4, 4, false},
      TypeInfo{Type::i64, "i64", 1, 8, 8, false},
      TypeInfo{Type::u8, "u8", 1, 1, 1, false},
      TypeInfo{Type::u16, "u16", 1, 2, 2, false},
      TypeInfo{Formats::kType, Formats::kName, Formats::kElements, Formats::kBytes,
               2 - Formats::kBytes % 2, Encodable<Formats>}...,
  };
}

constexpr auto kTypes = make_table(BlockFormats{});

constexpr auto kByNumber = [] {
  std::array<const TypeInfo*, 256> index{};
  for (const TypeInfo& info : kTypes) index[static_cast<size_t>(info.type)] = &info;
  return index;
}();

}  // namespace

std::span<const TypeInfo> all_types() { return kTypes; }

bool is_known(Type type) { return kByNumber[static_cast<size_t>(type)] != nullptr; }

const TypeInfo& type_info(Type type) {
  require(is_known(type), "unknown element type {}", static_cast<int>(type));
  return *kByNumber[static_cast<size_t>(type)];
}

std::optional<Type> find_type(std::string_view name) {
  const auto same_letter = [](unsigned char given, char known) {
    return std::tolower(given) == known;
  };
  for (const TypeInfo& info : kTypes) {
    if (std::ranges::equal(name, info.name, same_letter)) return info.type;
  }
  return std::nullopt;
}

}  // namespace outboard
