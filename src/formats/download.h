// Models by name, from the Hugging Face Hub into the cache that its other clients use too.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace outboard::formats {

using ProgressReport = std::function<void(std::string_view file, uint64_t done, uint64_t total)>;

struct HubOptions {
  std::string endpoint = "https://huggingface.co";
  std::filesystem::path cache;
  std::string token;  ///< Sent to the endpoint and to no other host.
  bool offline = false;
  std::chrono::milliseconds first_retry_delay{500};
  ProgressReport progress;
};

/// From HF_ENDPOINT, HF_HOME, HF_HUB_CACHE, HF_TOKEN and HF_HUB_OFFLINE, with a progress bar if
/// stderr is a terminal.
HubOptions hub_options_from_environment();

/// What to give to `open_tensor_file` for a path, a folder, "owner/name" or "owner/name/file".
/// A path that exists comes back as it is. `companions` are file names that are downloaded beside
/// the model if its repository has them.
std::filesystem::path locate_model(const std::string& name,
                                   const std::vector<std::string>& companions = {});
std::filesystem::path locate_model(const std::string& name,
                                   const std::vector<std::string>& companions,
                                   const HubOptions& options);

}  // namespace outboard::formats
