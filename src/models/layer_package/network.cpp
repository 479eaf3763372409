#include "models/layer_package/network.h"

#include <algorithm>

#include "formats/byte_reader.h"
#include "formats/mapped_file.h"

namespace outboard::layer_package {
namespace {

struct FileHeader {
  std::array<char, 8> magic;
  uint32_t layers;
  uint32_t unused;
};

struct LayerRecord {
  std::array<char, 32> name;
  Shift shift;
  uint32_t divisor;
  uint32_t unused;
  uint64_t position;
  uint64_t length;
};

static_assert(sizeof(FileHeader) == 16 && sizeof(LayerRecord) == 64);

const Preset& preset_of(const FileHeader& header) {
  for (const Preset* preset : {&preset_m(), &preset_k()}) {
    if (std::ranges::equal(header.magic, preset->magic)) return *preset;
  }
  fail(ErrorCode::invalid_argument, "it is not a layer package: it starts with neither {} nor {}",
       preset_m().magic, preset_k().magic);
}

bool is_identifier(std::string_view name) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  const auto is_allowed = [&](char letter) {
    return is_digit(letter) || letter == '_' || (letter >= 'a' && letter <= 'z') ||
           (letter >= 'A' && letter <= 'Z');
  };
  return !name.empty() && !is_digit(name[0]) && std::ranges::all_of(name, is_allowed);
}

// A free name that mentions roles must mention its own, and a kernel has one role.
void check_role(const std::string& name, const LayerRule& rule, const Network& before) {
  const std::span rules = before.preset->layers;
  const auto is_mentioned = [&](const LayerRule& any) { return name.find(any.role) != name.npos; };
  require(is_mentioned(rule) || std::ranges::none_of(rules, is_mentioned),
          "the name '{}' is that of another role, so the layers are out of order", name);
  for (size_t index = 0; index < before.layers.size(); ++index) {
    require(before.layers[index].name != name || rules[index].role == rule.role,
            "the name '{}' is also that of layer {}, whose role is {}", name, index,
            rules[index].role);
  }
}

std::string checked_name(const LayerRecord& record, const LayerRule& rule, const Network& before) {
  std::string name(record.name.begin(), std::ranges::find(record.name, '\0'));
  require(is_identifier(name), "the name '{}' is not letters, digits and '_' alone",
          formats::printable(name));
  const Preset& preset = *before.preset;
  if (preset.name_prefix.empty()) {
    check_role(name, rule, before);
  } else {
    const auto fixed = fmt::format("{}{}{}", preset.name_prefix, rule.role, preset.name_suffix);
    require(name == fixed, "the name is '{}', and must be '{}'", name, fixed);
  }
  return name;
}

/// A preset with shifts of its own needs neither field, so a file may leave one unused throughout.
struct UnusedFields {
  bool shift;
  bool divisor;
};

UnusedFields unused_fields(const Preset& preset, std::span<const LayerRecord> records) {
  const auto unused = [&](auto field, auto blank) {
    return !preset.layers[0].shifts.empty() &&
           std::ranges::count(records, blank, field) == std::ssize(records);
  };
  return {unused(&LayerRecord::shift, Shift{}), unused(&LayerRecord::divisor, 1U)};
}

void check_geometry(const LayerRecord& record, const LayerRule& rule, UnusedFields unused) {
  require(unused.divisor || std::cmp_equal(record.divisor, rule.divisor),
          "the divisor is {}, and must be {}", record.divisor, rule.divisor);
  const Shift shift = record.shift;
  require(std::min(shift.x, shift.y) >= 0 && std::max(shift.x, shift.y) < kWindowSide,
          "the shift is {},{}, and each part must be within 0 to {}", shift.x, shift.y,
          kWindowSide - 1);
  const Shift first = shift_in_phase(rule, shift, 0);
  require(unused.shift || shift == first, "the shift is {},{}, and must be the preset's {},{}",
          shift.x, shift.y, first.x, first.y);
}

formats::SharedBytes checked_weights(const LayerRecord& record, const formats::SharedBytes& file,
                                     uint64_t table_end) {
  require(record.position <= file.size() && record.length <= file.size() - record.position,
          "the weights, {} bytes at offset {}, end after the file's {} bytes: the offset is wrong "
          "or the file is cut off",
          record.length, record.position, file.size());
  require(record.length > 0, "the weights are empty");
  require(record.position >= table_end,
          "the weights' offset, {}, is inside the table of layers, which ends at {}",
          record.position, table_end);
  return file.part(record.position, record.length);
}

}  // namespace

Network parse_network(const formats::SharedBytes& bytes) {
  formats::ByteReader reader(bytes);
  const auto header = reader.number<FileHeader>();
  const Preset& preset = preset_of(header);
  require(header.layers == preset.layers.size(), "it counts {} layers, and preset {} has {}",
          header.layers, preset.name, preset.layers.size());
  std::vector<LayerRecord> records(header.layers);
  for (LayerRecord& record : records) record = reader.number<LayerRecord>();
  const UnusedFields unused = unused_fields(preset, records);

  Network network{&preset};
  for (size_t index = 0; index < records.size(); ++index) {
    const LayerRecord& record = records[index];
    const LayerRule& rule = preset.layers[index];
    formats::reading(fmt::format("layer {} ({})", index, rule.role), [&] {
      check_geometry(record, rule, unused);
      network.layers.push_back({checked_name(record, rule, network), record.shift,
                                checked_weights(record, bytes, reader.position())});
    });
  }
  return network;
}

}  // namespace outboard::layer_package
