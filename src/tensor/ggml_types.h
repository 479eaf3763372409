#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "tensor/type.h"

namespace outboard {

/// By ggml's number, which GGUF files have fixed for good.
inline std::optional<Type> find_ggml_type(uint32_t number) {
  static constexpr auto kTypes = std::to_array<std::pair<uint32_t, Type>>({
      {0, Type::f32},      {1, Type::f16},     {2, Type::q4_0},     {3, Type::q4_1},
      {6, Type::q5_0},     {7, Type::q5_1},    {8, Type::q8_0},     {10, Type::q2_k},
      {11, Type::q3_k},    {12, Type::q4_k},   {13, Type::q5_k},    {14, Type::q6_k},
      {16, Type::iq2_xxs}, {17, Type::iq2_xs}, {18, Type::iq3_xxs}, {19, Type::iq1_s},
      {20, Type::iq4_nl},  {21, Type::iq3_s},  {22, Type::iq2_s},   {23, Type::iq4_xs},
      {24, Type::i8},      {25, Type::i16},    {26, Type::i32},     {27, Type::i64},
      {29, Type::iq1_m},   {30, Type::bf16},   {34, Type::tq1_0},   {35, Type::tq2_0},
      {39, Type::mxfp4},   {40, Type::nvfp4},  {41, Type::q1_0},    {42, Type::q2_0},
      {43, Type::f8_e4m3},
  });
  for (const auto& [known, type] : kTypes) {
    if (known == number) return type;
  }
  return std::nullopt;
}

}  // namespace outboard
