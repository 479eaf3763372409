#include "cli/model_arguments.h"

#include "cli/numbers.h"
#include "client/open_workspace.h"

namespace outboard::cli {

Usage ModelArguments::added_to(Usage usage) {
  usage.options.insert(
      usage.options.begin(),
      {{"model", "MODEL", "A file, a folder or a Hugging Face name", &model_},
       {"device", "DEVICE", "auto, cpu, gpu, gpu:N or HOST[:PORT]", &device_},
       {"weights", "TYPE", "q8_0, f16 or f32: what the matrices are converted to", &weights_}});
  usage.options.insert(
      usage.options.end(),
      {{"chunk-size", "TOKENS", "RWKV-X: the cache is cut into chunks of this size", &chunk_size_},
       {"chunks", "COUNT", "RWKV-X: the complete chunks that a token attends to", &chosen_chunks_},
       {"kv-limit", "TOKENS", "RWKV-X: a longer cache shrinks; 0 for never", &limit_},
       {"kv-keep", "TOKENS", "RWKV-X: the length that it shrinks to (default: 4/5 of that)",
        &shrunk_},
       {"kv-window", "TOKENS", "RWKV-X: the newest, which are always kept (default: 1/8 of those)",
        &window_}});
  return link_.added_to(std::move(usage));
}

ModelChoice ModelArguments::apply() const {
  require(!model_.empty(), "--model is missing: give a file, a folder or a Hugging Face name");
  const std::vector<std::string> devices = split_device_list(device_);
  require(devices.size() == 1, "a model runs on one device, not '{}'", device_);
  const std::optional<Type> weights = find_type(weights_);
  require(weights == Type::q8_0 || weights == Type::f16 || weights == Type::f32,
          "--weights is q8_0, f16 or f32, not '{}'", weights_);
  const auto entries = [](const std::string& text, const char* option, uint64_t least = 0) {
    return static_cast<int64_t>(parse_number(text, option, least, rwkv::kMostEntries - 1));
  };
  rwkv::AttentionSettings attention{entries(chunk_size_, "--chunk-size", 1),
                                    entries(chosen_chunks_, "--chunks"),
                                    entries(limit_, "--kv-limit")};
  attention.shrunk = shrunk_.empty() ? attention.limit * 4 / 5 : entries(shrunk_, "--kv-keep");
  attention.window = window_.empty() ? attention.shrunk / 8 : entries(window_, "--kv-window");
  require(attention.limit == 0 ||
              (attention.window <= attention.shrunk && attention.shrunk <= attention.limit),
          "--kv-window ({}) is at most --kv-keep ({}), and that at most --kv-limit ({})",
          attention.window, attention.shrunk, attention.limit);
  link_.apply();
  return {model_, devices.front(), *weights, attention};
}

}  // namespace outboard::cli
