// A sequence's state in a file, whose version 1 must stay readable. All numbers are little-endian:
//
//     "OBRWKVST", u32 version, u32 the cache's type (0 f32, 1 f16), the fingerprint (32 bytes),
//     u64 position, entries, bytes of the record and bytes of the cache,
//     i64 chunk size, chosen chunks, limit, shrunk size and window of attention,
//     the record, the cache, and the digest (base/hash.h) of all that came before
//
// The record is f32. For each layer it has the last token's normalised input to the time mix, to
// the channel mix and to an attention block's channel mix (zeros if there is none), then each
// head's matrix with a row for each value channel. The next token's logits follow, and then how
// often each token has been generated.
//
// The cache has, for each attention block, the keys of all entries and then their values.
//
// The fingerprint is the digest of the first and the middle row, as f32, of: the embedding; each
// layer's receptance, key, value, output, channel key and channel value, and then those of its
// attention block; and the head.
#pragma once

#include <filesystem>

#include "models/rwkv/sequences.h"

namespace outboard::rwkv {

/// Whether a file that starts like this is meant as one.
bool is_state(std::string_view bytes);
/// Throws unless `save_state` could write there: it replaces no file but a state.
void check_state_path(const std::filesystem::path& path);
/// The file is replaced whole or not at all.
void save_state(Sequences& sequence, const std::filesystem::path& path);
/// Refuses a file that is damaged or another model's, and then leaves the sequence as it is.
void load_state(Sequences& sequence, const std::filesystem::path& path);

}  // namespace outboard::rwkv
