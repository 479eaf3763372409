#include "formats/json.h"

#include <nlohmann/json.hpp>

#include <utility>

#include "base/error.h"

namespace outboard::formats {
namespace {

// Receives the parser's events.
class TreeBuilder {
 public:
  Json root;

  bool null() { return add(std::monostate{}); }
  bool boolean(bool value) { return add(int64_t{value ? 1 : 0}); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) {
    return std::in_range<int64_t>(value) ? add(static_cast<int64_t>(value))
                                         : add(static_cast<double>(value));
  }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  bool binary(nlohmann::json::binary_t& /*value*/) { return null(); }
  bool key(std::string& name) {
    key_ = std::move(name);
    return true;
  }

  bool start_object(size_t count) { return start_array(count); }
  bool end_object() { return end_array(); }
  bool start_array(size_t /*count*/) {
    require(open_.size() < kMostDepth, "the JSON is nested too deeply");
    add(std::vector<Json>{});
    open_.push_back(&std::get<std::vector<Json>>(last().value));
    return true;
  }
  bool end_array() {
    open_.pop_back();
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/, const std::exception& /*error*/) {
    fail(ErrorCode::invalid_argument, "the JSON is damaged or cut off at byte {}", position);
  }

 private:
  static constexpr size_t kMostDepth = 64;
  static constexpr size_t kMostValues = size_t{4} << 20;

  Json& last() { return open_.empty() ? root : open_.back()->back(); }

  bool add(decltype(Json::value) value) {
    require(++values_ <= kMostValues, "the JSON holds too many values");
    if (!open_.empty()) open_.back()->emplace_back();
    last().key = std::exchange(key_, {});
    last().value = std::move(value);
    return true;
  }

  std::vector<std::vector<Json>*> open_;
  std::string key_;
  size_t values_ = 0;
};

template <typename T>
const T& value_as(const Json& json, const char* kind) {
  const T* value = std::get_if<T>(&json.value);
  if (value == nullptr) {
    const std::string name = json.key.empty() ? "a value" : "'" + json.key + "'";
    fail(ErrorCode::invalid_argument, "{} in the JSON is not {}", name, kind);
  }
  return *value;
}

}  // namespace

Json Json::parse(std::string_view text) {
  TreeBuilder builder;
  nlohmann::json::sax_parse(text.begin(), text.end(), &builder);
  return std::move(builder.root);
}

int64_t Json::integer() const { return value_as<int64_t>(*this, "an integer"); }
const std::string& Json::text() const { return value_as<std::string>(*this, "a string"); }

const std::vector<Json>& Json::children() const {
  return value_as<std::vector<Json>>(*this, "an array or object");
}

const Json* Json::find(std::string_view member) const {
  for (const Json& child : children()) {
    if (child.key == member) return &child;
  }
  return nullptr;
}

const Json& Json::at(std::string_view member) const {
  const Json* found = find(member);
  require(found != nullptr, "the JSON lacks '{}'", member);
  return *found;
}

}  // namespace outboard::formats
