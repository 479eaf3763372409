#include "formats/mapped_file.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/error.h"
#include "base/file.h"

namespace outboard::formats {

SharedBytes map_file(const std::filesystem::path& path) {
  const File file(path, O_RDONLY | O_NONBLOCK);  // Opening a pipe must not wait.
  const struct stat status = file.status();
  require(S_ISREG(status.st_mode), "{} is not a regular file", path.string());
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  file.check(address != MAP_FAILED, "map");
  return {{static_cast<const std::byte*>(address), size},
          std::shared_ptr<void>(address, [size](void* mapped) { munmap(mapped, size); })};
}

void reading(std::string_view place, const std::function<void()>& read) {
  try {
    read();
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", printable(place), printable(error.what()));
  }
}

std::string printable(std::string_view text) {
  constexpr size_t kMostBytes = 1000;
  std::string shown(text.substr(0, kMostBytes));
  std::ranges::replace_if(shown, [](unsigned char byte) { return byte < ' ' || byte == 127; }, '?');
  return text.size() > kMostBytes ? shown + "..." : shown;
}

}  // namespace outboard::formats
