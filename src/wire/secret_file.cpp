#include "wire/secret_file.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <sstream>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"

namespace outboard::wire {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFileVersion = "1";
constexpr size_t kMaxFileBytes = 1 << 20;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
constexpr FileOptions kSecretFiles{.mode = 0600, .failure = ErrorCode::unsupported};

std::string read_secrets(const fs::path& path) {
  const File file(path, O_RDONLY, kSecretFiles);
  std::string text;
  std::array<char, 4096> piece{};
  while (const size_t count = file.read(std::as_writable_bytes(std::span(piece)))) {
    text.append(piece.data(), count);
    require(text.size() <= kMaxFileBytes, "{} is too large to hold tokens", path.string());
  }
  require(text.find('\0') == std::string::npos, "{} is not plain text: save it as UTF-8",
          path.string());
  if ((file.status().st_mode & S_IROTH) != 0) {
    log::warn("every user can read the tokens in {0}: run chmod 600 {0}", path.string());
  }
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

void replace_file(const fs::path& path, std::string_view text) {
  DraftFile draft(path, kSecretFiles);
  const File& file = draft.file();
  // When root edits a service's file, the service must still be able to read it.
  struct stat old{};
  if (stat(path.c_str(), &old) == 0 && old.st_uid != geteuid()) {
    file.check(fchown(file.descriptor(), old.st_uid, old.st_gid) == 0, "keep the owner of");
  }
  file.write(text);
  file.sync();
  draft.publish();
}

// Up to a word that starts with '#'.
SecretFile::Words words_of(std::string line) {
  for (size_t at = 0; (at = line.find(kNoBreakSpace, at)) != std::string::npos;) {
    line[at] = line[at + 1] = ' ';
  }
  SecretFile::Words words;
  std::istringstream stream(line);
  for (std::string word; stream >> word && !word.starts_with('#');) words.push_back(word);
  return words;
}

void check_version(const SecretFile::Words& words) {
  require(words.size() == 2 && words[0] == "version",
          "the first line that is no comment must be 'version {}'", kFileVersion);
  require(words[1] == kFileVersion, "the format is version {}, and this Outboard reads version {}",
          words[1].substr(0, 8), kFileVersion);
}

}  // namespace

SecretFile::SecretFile(fs::path path) : path_(std::move(path)) {
  const std::string text = read_secrets(path_);
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    lines_.push_back(text.substr(start, end - start));
    start = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
}

void SecretFile::edit(const fs::path& path, std::string_view comment,
                      const std::function<void(SecretFile&)>& change) {
  const fs::path target = fs::weakly_canonical(fs::absolute(path));
  if (fs::create_directories(target.parent_path())) {
    fs::permissions(target.parent_path(), fs::perms::owner_all);
  }
  const File folder(target.parent_path(), O_RDONLY | O_DIRECTORY, kSecretFiles);
  flock(folder.descriptor(), LOCK_EX);  // Where there are no locks, the file is still whole.

  SecretFile file = fs::exists(target) ? SecretFile(path) : SecretFile();
  file.path_ = path;
  if (file.lines_.empty()) file.append(std::string(comment));
  if (file.empty()) file.append(fmt::format("version {}", kFileVersion));
  change(file);
  std::string text;
  for (const std::string& line : file.lines_) text += line + '\n';
  replace_file(target, text);
  fsync(folder.descriptor());
}

bool SecretFile::empty() const {
  return std::ranges::all_of(lines_,
                             [](const std::string& line) { return words_of(line).empty(); });
}

std::string SecretFile::lone_word() const {
  Words all;
  for (const std::string& line : lines_) {
    for (std::string& word : words_of(line)) all.push_back(std::move(word));
  }
  return all.size() == 1 ? all.front() : "";
}

void SecretFile::for_each(const std::function<void(const Words&)>& visit) const {
  bool versioned = false;
  for (size_t index = 0; index < lines_.size(); ++index) {
    const Words words = words_of(lines_[index]);
    if (words.empty()) continue;
    try {
      versioned ? visit(words) : check_version(words);
    } catch (const Error& error) {
      fail(error.code(), "{}, line {}: {}", path_.string(), index + 1, error.what());
    }
    versioned = true;
  }
}

bool SecretFile::erase_if(const std::function<bool(const Words&)>& unwanted) {
  bool versioned = false;
  return std::erase_if(lines_, [&](const std::string& line) {
           const Words words = words_of(line);
           return !words.empty() && std::exchange(versioned, true) && unwanted(words);
         }) > 0;
}

}  // namespace outboard::wire
