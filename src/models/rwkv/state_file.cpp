#include "models/rwkv/state_file.h"

#include <algorithm>

#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"
#include "formats/byte_reader.h"
#include "formats/mapped_file.h"
#include "tensor/convert.h"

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

static_assert(sizeof(AttentionSettings) == 5 * sizeof(int64_t), "they are written as they are");

// Training changes every row of a matrix, so two of them stand for it.
Digest fingerprint_of(const Checkpoint& checkpoint) {
  Hasher hasher;
  const auto add = [&](std::initializer_list<const Matrix*> matrices) {
    for (const Matrix* matrix : matrices) {
      const Layout layout = Layout::dense(matrix->type, {matrix->shape[1], matrix->shape[0], 1, 1});
      std::vector<float> values(layout.columns());
      for (const int64_t row : {int64_t{0}, layout.rows() / 2}) {
        decode_row(layout.type, matrix->bytes.data() + layout.row_offset(row), values);
        hasher.append(std::as_bytes(std::span(values)));
      }
    }
  };
  add({&checkpoint.embedding});
  for (const auto& [time, channel, block] : checkpoint.layers) {
    add({&time.receptance, &time.key, &time.value, &time.output, &channel.key, &channel.value});
    if (!block) continue;
    add({&block->query, &block->key, &block->value, &block->output, &block->channel_mix.key,
         &block->channel_mix.value});
  }
  add({&checkpoint.head});
  return hasher.digest();
}

// Ends in the hash of all that was appended.
class StateWriter {
 public:
  // For its owner alone, since it holds what was said.
  explicit StateWriter(const fs::path& target)
      : draft_(fs::weakly_canonical(target), {.mode = 0600}) {}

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

State parse_state(const formats::SharedBytes& bytes, const Sequences& sequence) {
  require(is_state(bytes.text()), "it is not a file that --save-state wrote");
  formats::ByteReader reader(bytes);
  reader.text(kStateMagic.size());
  const auto version = reader.number<uint32_t>();
  require(version == kStateVersion, "it is a state of version {}, and this Outboard reads {}",
          version, kStateVersion);
  const auto header = reader.number<StateHeader>();
  const auto counts = reader.number<StateCounts>();
  const auto settings = reader.number<AttentionSettings>();
  const formats::SharedBytes record = reader.bytes(counts.record_bytes);
  const formats::SharedBytes cache = reader.bytes(counts.cache_bytes);
  const Digest digest = digest_of(bytes.first(reader.position()));
  const auto cache_type = static_cast<Type>(header.cache_type);
  require(reader.number<Digest>() == digest && reader.rest().empty() &&
              record.size() % sizeof(float) == 0 && is_float(cache_type),
          "it is damaged: its checksum does not match");
  require(header.model == fingerprint_of(sequence.model().checkpoint()),
          "it is the state of another model, or of a copy whose numbers are rounded otherwise");
  if (counts.entries > 0 && settings != sequence.cache().settings()) {
    log::warn(
        "the state was saved with other settings: --chunk-size {} --chunks {} --kv-limit {} "
        "--kv-keep {} --kv-window {}",
        settings.chunk_size, settings.chosen_chunks, settings.limit, settings.shrunk,
        settings.window);
  }

  State state{counts.position, static_cast<int64_t>(counts.entries), cache_type};
  state.record.resize(record.size() / sizeof(float));
  std::ranges::copy(record, std::as_writable_bytes(std::span(state.record)).begin());
  state.cache.assign(cache.begin(), cache.end());
  return state;
}

}  // namespace

bool is_state(std::string_view bytes) { return bytes.starts_with(kStateMagic); }

void check_state_path(const fs::path& path) {
  if (fs::exists(path)) {
    const formats::SharedBytes old = formats::map_file(path);
    require(old.empty() || is_state(old.text()),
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
  draft.append_object(StateHeader{static_cast<uint32_t>(state.cache_type),
                                  fingerprint_of(sequence.model().checkpoint())});
  draft.append_object(StateCounts{state.position, static_cast<uint64_t>(state.entries),
                                  record.size(), state.cache.size()});
  draft.append_object(sequence.cache().settings());
  draft.append(record);
  draft.append(state.cache);
  draft.seal();
}

void load_state(Sequences& sequence, const fs::path& path) {
  const formats::SharedBytes bytes = formats::map_file(path);
  formats::reading(path.string(), [&] { sequence.load(parse_state(bytes, sequence)); });
}

}  // namespace outboard::rwkv
