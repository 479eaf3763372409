// JSON of bounded depth and size. It keeps the parser's heavy header in one source file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace outboard::formats {

/// The accessors throw, naming the key, if the value is of another kind.
struct Json {
  std::string key;  ///< In the object that holds this value.
  std::variant<std::monostate, int64_t, double, std::string, std::vector<Json>> value;

  static Json parse(std::string_view text);

  int64_t integer() const;
  const std::string& text() const;
  /// The items of an array, or the members of an object.
  const std::vector<Json>& children() const;
  const Json* find(std::string_view member) const;
  const Json& at(std::string_view member) const;
};

}  // namespace outboard::formats
