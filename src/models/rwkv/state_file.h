// A sequence's state in a file. All numbers are little-endian:
//
//     "OBRWKVST", u32 version, u32 the cache's type, the model's fingerprint (32 bytes),
//     u64 position, entries, bytes of the record and bytes of the cache,
//     the record, the cache, and the digest (base/hash.h) of all that came before
#pragma once

#include <filesystem>

#include "models/rwkv/sequences.h"

namespace outboard::rwkv {

/// Throws unless `save_state` could write there: it replaces no file but a state.
void check_state_path(const std::filesystem::path& path);
/// The file is replaced whole or not at all.
void save_state(Sequences& sequence, const std::filesystem::path& path);
/// Refuses a file that is damaged or another model's, and then leaves the sequence as it is.
void load_state(Sequences& sequence, const std::filesystem::path& path);

}  // namespace outboard::rwkv
