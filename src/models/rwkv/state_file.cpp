#include "models/rwkv/state_file.h"

#include <algorithm>

#include "base/file.h"
#include "formats/byte_reader.h"
#include "formats/mapped_file.h"

namespace outboard::rwkv {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStateMagic = "OBRWKVST";
constexpr uint32_t kStateVersion = 1;

struct StateHeader {
  uint32_t cache_type;
  Digest model;
};

struct StateCounts {
  uint64_t position;
  uint64_t entries;
  uint64_t record_bytes;
  uint64_t cache_bytes;
};

// Ends in the hash of all that was appended.
class StateWriter {
 public:
  explicit StateWriter(const fs::path& target) : draft_(fs::weakly_canonical(target)) {}

  void append(std::span<const std::byte> bytes) {
    hasher_.append(bytes);
    draft_.file().write(bytes);
  }
  template <typename T>
  void append_object(const T& object) {
    append(std::as_bytes(std::span(&object, 1)));
  }

  void seal() {
    append_object(hasher_.digest());
    draft_.file().sync();
    draft_.publish();
  }

 private:
  DraftFile draft_;
  Hasher hasher_;
};

State parse_state(const formats::SharedBytes& bytes, const Model& model) {
  require(bytes.text().starts_with(kStateMagic), "it is not a file that --save-state wrote");
  formats::ByteReader reader(bytes);
  reader.text(kStateMagic.size());
  const auto version = reader.number<uint32_t>();
  require(version == kStateVersion, "it is a state of version {}, and this Outboard reads {}",
          version, kStateVersion);
  const auto header = reader.number<StateHeader>();
  const auto counts = reader.number<StateCounts>();
  const formats::SharedBytes record = reader.bytes(counts.record_bytes);
  const formats::SharedBytes cache = reader.bytes(counts.cache_bytes);
  const Digest digest = digest_of(bytes.first(reader.position()));
  const auto cache_type = static_cast<Type>(header.cache_type);
  require(reader.number<Digest>() == digest && reader.rest().empty() &&
              record.size() % sizeof(float) == 0 && is_float(cache_type),
          "it is damaged: its checksum does not match");
  require(header.model == model.fingerprint(), "it is the state of another model");

  State state{counts.position, static_cast<int64_t>(counts.entries), cache_type};
  state.record.resize(record.size() / sizeof(float));
  std::ranges::copy(record, std::as_writable_bytes(std::span(state.record)).begin());
  state.cache.assign(cache.begin(), cache.end());
  return state;
}

}  // namespace

void check_state_path(const fs::path& path) {
  if (fs::exists(path)) {
    const formats::SharedBytes old = formats::map_file(path);
    require(old.empty() || old.text().starts_with(kStateMagic),
            "{} is not a saved state, so it will not be replaced by one", path.string());
  }
  const StateWriter trial(path);
}

void save_state(Sequences& sequence, const fs::path& path) {
  check_state_path(path);
  const State state = sequence.save();
  const std::span record = std::as_bytes(std::span(state.record));
  StateWriter draft(path);
  draft.append(std::as_bytes(std::span(kStateMagic)));
  draft.append_object(kStateVersion);
  draft.append_object(
      StateHeader{static_cast<uint32_t>(state.cache_type), sequence.model().fingerprint()});
  draft.append_object(StateCounts{state.position, static_cast<uint64_t>(state.entries),
                                  record.size(), state.cache.size()});
  draft.append(record);
  draft.append(state.cache);
  draft.seal();
}

void load_state(Sequences& sequence, const fs::path& path) {
  const formats::SharedBytes bytes = formats::map_file(path);
  formats::reading(path.string(), [&] { sequence.load(parse_state(bytes, sequence.model())); });
}

}  // namespace outboard::rwkv
