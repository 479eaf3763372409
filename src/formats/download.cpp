#include "formats/download.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <thread>
#include <utility>

#include "base/environment.h"
#include "base/log.h"
#include "base/progress_bar.h"
#include "base/text.h"
#include "formats/file_kind.h"
#include "formats/http.h"
#include "formats/hub_cache.h"
#include "formats/json.h"
#include "formats/mapped_file.h"
#include "formats/readers.h"

namespace outboard::formats {
namespace {

namespace fs = std::filesystem;

constexpr int kTriesWithoutProgress = 4;
constexpr size_t kMostListingBytes = size_t{64} << 20;

struct HubName {
  std::string repository;
  std::string file;  // May be empty.
};

std::optional<HubName> parse_hub_name(const std::string& name) {
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./";
  const fs::path path(name);
  const auto is_odd = [](const fs::path& part) { return part == "." || part == ".."; };
  const size_t slash = name.find('/');
  if (slash == name.npos || path.is_absolute() || std::ranges::any_of(path, is_odd)) return {};
  const size_t end = std::min(name.find('/', slash + 1), name.size());
  HubName parsed{name.substr(0, end), name.substr(std::min(end + 1, name.size()))};
  // "models/rwkv.pth" is a mistyped path, which is nobody else's business.
  const bool means_a_local_file = kind_by_name(name) != FileKind::unknown &&
                                  (parsed.file.empty() || fs::is_directory(path.parent_path()));
  if (means_a_local_file || end == slash + 1 || parsed.file.starts_with('/') ||
      parsed.repository.find_first_not_of(kAllowed) != name.npos) {
    return {};
  }
  return parsed;
}

class Download {
 public:
  Download(HubName name, const HubOptions& options, const HubCache& cache)
      : name_(std::move(name)),
        options_(options),
        cache_(cache),
        http_(options.endpoint, options.token) {}

  void list_files() {
    std::string body;
    const auto append = [&](const HttpResponse& /*response*/, std::string_view piece) {
      require(body.size() < kMostListingBytes, "the list of files is too long");
      body += piece;
    };
    check(http_.get(
        fmt::format("{}/api/models/{}/revision/main", options_.endpoint, name_.repository), 0,
        append));
    const Json listing = Json::parse(body);
    commit_ = listing.at("sha").text();
    for (const Json& entry : listing.at("siblings").children()) {
      files_.push_back(entry.at("rfilename").text());
    }
  }

  fs::path fetch_model(const std::vector<std::string>& companions) {
    const std::string model = name_.file.empty() ? choose_file() : name_.file;
    const std::string folder = model.substr(0, model.rfind('/') + 1);
    fs::path path = fetch(model);
    if (kind_by_name(model) == FileKind::shard_index) {
      for (const std::string& shard : shard_names(map_file(path).text())) fetch(folder + shard);
    }
    if (has(folder + "config.json")) fetch(folder + "config.json");
    for (const std::string& companion : companions) {
      if (has(folder + companion)) fetch(folder + companion);
    }
    cache_.set_last_commit(commit_);
    return path;
  }

 private:
  bool has(const std::string& file) const { return std::ranges::count(files_, file) > 0; }

  std::string choose_file() const {
    std::vector<Candidate> candidates;
    for (const std::string& file : files_) {
      if (file.find('/') == file.npos) candidates.push_back({file, kind_by_name(file)});
    }
    return choose_model(std::move(candidates));
  }

  void check(const HttpResponse& response) const {
    const long status = response.status;
    if (response.succeeded()) return;
    // The Hub answers alike for a model that is private and for one that does not exist.
    require(status != 401 && status != 403 && status != 404,
            "there is no such file or folder, and {} answers HTTP {}: check the name, and {} "
            "HF_TOKEN if the model is private or gated",
            options_.endpoint, status, options_.token.empty() ? "set" : "also");
    fail(ErrorCode::link_failure, "{} answers HTTP {}", options_.endpoint, status);
  }

  fs::path fetch(const std::string& file) {
    require(has(file), "the repository has no file {}", file);
    fs::path path = cache_.snapshot(commit_) / file;
    if (fs::exists(path)) return path;
    const std::string url = fmt::format("{}/{}/resolve/{}/{}", options_.endpoint, name_.repository,
                                        commit_, escape_url_path(file));
    const Blob blob = ask_for_blob(url);
    cache_.add(commit_, file, blob, [&](const File& partial) {
      log::info("downloading {}/{} ({})", name_.repository, printable(file),
                format_bytes(blob.size));
      receive_with_retries(url, printable(file), blob.size, partial);
    });
    return path;
  }

  // A large file's size and hash come with the redirection to the host that stores it.
  Blob ask_for_blob(const std::string& url) {
    const HttpResponse response = http_.head(url, "x-linked-size");
    const bool is_linked = response.headers.contains("x-linked-size");
    if (!is_linked) check(response);
    const std::string size = response.header(is_linked ? "x-linked-size" : "content-length");
    Blob blob{
        response.header(response.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag")};
    if (blob.hash.starts_with("W/")) blob.hash.erase(0, 2);
    std::erase(blob.hash, '"');
    if (std::from_chars(size.data(), size.data() + size.size(), blob.size).ec != std::errc{}) {
      fail(ErrorCode::protocol, "{} does not give the file's size", options_.endpoint);
    }
    return blob;
  }

  void receive_with_retries(const std::string& url, const std::string& file, uint64_t size,
                            const File& partial) {
    int64_t furthest = partial.status().st_size;
    for (int failures = 0;;) {
      try {
        return receive(url, file, size, partial);
      } catch (const Error& error) {
        const int64_t reached = partial.status().st_size;
        failures = reached > furthest ? 1 : failures + 1;
        furthest = std::max(furthest, reached);
        if (error.code() != ErrorCode::link_failure || failures == kTriesWithoutProgress) throw;
        log::debug("{}; trying again", error.what());
        std::this_thread::sleep_for(options_.first_retry_delay * (1 << (failures - 1)));
      }
    }
  }

  void receive(const std::string& url, const std::string& file, uint64_t size,
               const File& partial) {
    uint64_t done = partial.status().st_size;
    if (done >= size) return;
    bool has_begun = false;
    check(http_.get(url, done, [&](const HttpResponse& response, std::string_view piece) {
      if (!std::exchange(has_begun, true) && response.status != 206) {
        partial.check(ftruncate(partial.descriptor(), 0) == 0, "empty");
        done = 0;
      }
      if (piece.size() > size - done) fail(ErrorCode::protocol, "{} exceeds {} bytes", file, size);
      partial.write(piece);
      done += piece.size();
      if (options_.progress) options_.progress(file, done, size);
    }));
    if (done < size) fail(ErrorCode::link_failure, "{} ends at {} of {} bytes", file, done, size);
  }

  HubName name_;
  const HubOptions& options_;
  const HubCache& cache_;
  HttpClient http_;
  std::string commit_;
  std::vector<std::string> files_;
};

fs::path locate_on_hub(const HubName& name, const std::vector<std::string>& companions,
                       const HubOptions& options) {
  require(!options.cache.empty(), "there is no folder for downloads: set HOME or HF_HOME");
  const HubCache cache(options.cache, name.repository);
  const std::optional<std::string> commit = cache.last_commit();
  fs::path cached = commit ? cache.snapshot(*commit) / name.file : "";
  if (options.offline) {
    require(fs::exists(cached), "it is not in the cache {}, and HF_HUB_OFFLINE is set",
            options.cache.string());
    return cached;
  }
  Download download(name, options, cache);
  try {
    download.list_files();
  } catch (const Error& error) {
    if (!fs::exists(cached)) throw;
    log::warn("using the cached {}, because {}", name.repository, printable(error.what()));
    return cached;
  }
  return download.fetch_model(companions);
}

std::string variable_or(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != 0 ? value : otherwise;
}

std::string without_end(std::string text, const char* characters) {
  return text.erase(text.find_last_not_of(characters) + 1);
}

}  // namespace

HubOptions hub_options_from_environment() {
  const auto within = [](const std::string& folder, const char* name) {
    return folder.empty() ? folder : folder + "/" + name;
  };
  const std::string caches =
      variable_or("XDG_CACHE_HOME", within(variable_or("HOME", ""), ".cache"));
  const std::string home = variable_or("HF_HOME", within(caches, "huggingface"));

  HubOptions options;
  options.endpoint = without_end(variable_or("HF_ENDPOINT", options.endpoint), "/");
  options.cache = variable_or("HF_HUB_CACHE", within(home, "hub"));
  options.offline = environment_flag("HF_HUB_OFFLINE");
  options.token = variable_or("HF_TOKEN", "");
  const std::string saved_token = within(home, "token");  // Where `hf auth login` puts it.
  if (options.token.empty() && access(saved_token.c_str(), R_OK) == 0) {
    options.token = map_file(saved_token).text();
  }
  options.token = without_end(options.token, " \r\n");
  options.progress = [bar = std::make_shared<ProgressBar>()](std::string_view file, uint64_t done,
                                                             uint64_t total) {
    bar->show(file, done, total, format_bytes(done) + " of " + format_bytes(total));
  };
  return options;
}

fs::path locate_model(const std::string& name, const std::vector<std::string>& companions) {
  std::error_code ignored;
  if (fs::exists(name, ignored)) return name;
  return locate_model(name, companions, hub_options_from_environment());
}

fs::path locate_model(const std::string& name, const std::vector<std::string>& companions,
                      const HubOptions& options) try {
  if (fs::exists(name)) return name;
  const std::optional<HubName> hub_name = parse_hub_name(name);
  require(hub_name.has_value(), "{}: there is no such file or folder", name);
  fs::path path;
  reading(name, [&] { path = locate_on_hub(*hub_name, companions, options); });
  return path;
} catch (const fs::filesystem_error& error) {
  fail(ErrorCode::invalid_argument, "cannot use {}: {}", error.path1().string(),
       error.code().message());
}

}  // namespace outboard::formats
