#include "formats/zip_archive.h"

#include <zip.h>

#include <algorithm>

#include "formats/byte_reader.h"

namespace outboard::formats {

// libzip does not tell where an entry's data begins, so it reads through a source that notes it.
struct ZipArchive::Source {
  SharedBytes bytes;
  uint64_t position = 0;
  uint64_t last_read = 0;
  zip_error_t error{};

  static zip_int64_t serve(void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    auto& self = *static_cast<Source*>(state);
    switch (command) {
      case ZIP_SOURCE_OPEN: self.position = 0; return 0;
      case ZIP_SOURCE_READ: return self.read(static_cast<std::byte*>(data), length);
      case ZIP_SOURCE_SEEK: return self.seek(data, length);
      case ZIP_SOURCE_TELL: return static_cast<zip_int64_t>(self.position);
      case ZIP_SOURCE_STAT: return self.describe(static_cast<zip_stat_t*>(data));
      case ZIP_SOURCE_ERROR: return zip_error_to_data(&self.error, data, length);
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      default: return 0;
    }
  }

  zip_int64_t read(std::byte* to, uint64_t length) {
    const uint64_t count = std::min<uint64_t>(length, bytes.size() - position);
    std::copy_n(bytes.data() + position, count, to);
    last_read = std::exchange(position, position + count);
    return static_cast<zip_int64_t>(count);
  }

  zip_int64_t seek(void* arguments, uint64_t length) {
    const zip_int64_t target =
        zip_source_seek_compute_offset(position, bytes.size(), arguments, length, &error);
    if (target < 0) return -1;
    position = target;
    return 0;
  }

  zip_int64_t describe(zip_stat_t* status) const {
    zip_stat_init(status);
    status->size = bytes.size();
    status->valid = ZIP_STAT_SIZE;
    return sizeof *status;
  }
};

ZipArchive::ZipArchive(SharedBytes bytes) : source_(std::make_unique<Source>()) {
  source_->bytes = std::move(bytes);
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_function_create(Source::serve, source_.get(), &error);
  if (source != nullptr) archive_ = zip_open_from_source(source, ZIP_RDONLY, &error);
  if (archive_ != nullptr) return;
  zip_source_free(source);
  const bool has_no_end = zip_error_code_zip(&error) == ZIP_ER_NOZIP;
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  require(!has_no_end, "the file is cut off: its zip archive has no directory at the end");
  fail(ErrorCode::invalid_argument, "the zip archive is damaged or cut off: {}", reason);
}

ZipArchive::~ZipArchive() { zip_discard(archive_); }

std::vector<std::string> ZipArchive::names() const {
  std::vector<std::string> found;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive_, 0); ++i) {
    if (const char* name = zip_get_name(archive_, i, 0)) found.emplace_back(name);
  }
  return found;
}

std::optional<SharedBytes> ZipArchive::read(const std::string& name, SizeAllowance& allowance) {
  zip_stat_t status;
  if (zip_stat(archive_, name.c_str(), 0, &status) != 0) return std::nullopt;
  if (status.size == 0) return SharedBytes();
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> entry(
      zip_fopen_index(archive_, status.index, 0), zip_fclose);
  if (!entry) fail(ErrorCode::invalid_argument, "cannot read {}: {}", name, zip_strerror(archive_));

  std::byte byte{};
  if (status.comp_method == ZIP_CM_STORE) {
    require(status.comp_size == status.size && zip_fread(entry.get(), &byte, 1) == 1,
            "the archive's entry {} is damaged", name);
    return ByteReader(source_->bytes).bytes_at(source_->last_read, status.size);
  }
  allowance.take(status.size);
  std::vector<std::byte> unpacked(status.size);
  // Reading past the end makes libzip check the sum.
  require(zip_fread(entry.get(), unpacked.data(), status.size) == std::ssize(unpacked) &&
              zip_fread(entry.get(), &byte, 1) == 0,
          "the archive's entry {} is damaged", name);
  return SharedBytes(std::move(unpacked));
}

}  // namespace outboard::formats
