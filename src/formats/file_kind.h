// What a file holds, and which of several files is the model.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace outboard::formats {

/// In the order of preference, for a model that comes in several formats.
enum class FileKind : uint8_t { shard_index, safetensors, gguf, pytorch, unknown };

inline constexpr std::string_view kZipMagic = "PK\x03\x04";
inline constexpr std::string_view kPytorchStreamMagic =
    "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";

FileKind kind_by_content(std::string_view bytes);
FileKind kind_by_name(std::string_view name);

/// Throws for what failed downloads leave behind: nothing, a Git LFS pointer or a web page.
void refuse_placeholder(std::string_view bytes);

struct Candidate {
  std::string name;
  FileKind kind;
};

/// The one model among the files of a folder or repository. Throws if there are none or several.
std::string choose_model(std::vector<Candidate> files);

}  // namespace outboard::formats
