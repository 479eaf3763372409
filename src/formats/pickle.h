// Python's pickles as plain data. Where Python would call a function, this notes the call.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "formats/byte_reader.h"

namespace outboard::formats {

struct PickleValue {
  enum class Kind : uint8_t {
    other,       ///< None, a float or a huge integer.
    integer,     ///< Booleans too.
    text,        ///< Bytes too.
    sequence,    ///< A tuple or a list.
    dictionary,  ///< `items` are keys and values by turns.
    global,      ///< `text` is "module.name".
    call,        ///< `items` are the global and the sequence of its arguments.
    reference,   ///< To something outside the pickle; `items` holds its id.
  };

  Kind kind = Kind::other;
  int64_t integer = 0;
  std::string text;
  std::vector<const PickleValue*> items;  ///< They may be shared, and may form cycles.

  /// These throw if the value is of another kind, or lacks the item.
  const PickleValue& as(Kind expected) const;
  const PickleValue& item(size_t index, Kind expected) const;
};

struct Pickle {
  std::deque<PickleValue> values;
  const PickleValue* root = nullptr;
};

/// Reads up to the pickle's end. Refuses every global but OrderedDict and those that are allowed.
Pickle read_pickle(ByteReader& reader, bool (*is_allowed)(std::string_view global));

}  // namespace outboard::formats
