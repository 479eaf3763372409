#include "models/rwkv/reply_text.h"

#include <algorithm>
#include <utility>

namespace outboard::rwkv {

std::string ReplyText::append(std::string_view bytes) {
  if (stopped_) return {};
  held_ += bytes;
  size_t certain = held_.size();
  for (const std::string& stop : stops_) certain = std::min(certain, held_.find(stop));
  stopped_ = certain < held_.size();
  const auto may_become_stop = [&](size_t from) {
    const std::string_view rest = std::string_view(held_).substr(from);
    return std::ranges::any_of(stops_, [&](const auto& stop) { return stop.starts_with(rest); });
  };
  if (!stopped_) {
    certain = 0;
    while (certain < held_.size() && !may_become_stop(certain)) ++certain;
  }
  std::string text = characters_.append(std::string_view(held_).substr(0, certain));
  held_.erase(0, stopped_ ? held_.size() : certain);
  return text;
}

std::string ReplyText::finish() {
  const std::string text = characters_.append(std::exchange(held_, {}));
  return text + characters_.finish();
}

}  // namespace outboard::rwkv
