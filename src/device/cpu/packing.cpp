#include "device/cpu/packing.h"

#include <algorithm>
#include <cstring>

#include "device/cpu/block_codes.h"
#include "device/cpu/header_fields.h"
#include "device/cpu/packed_layout.h"

namespace outboard::cpu {
namespace {

constexpr int kQuads = simd::kGroupElements / 4;
constexpr uint32_t kQuadOfOnes = 0x01010101;

template <typename Format>
const std::optional<HeaderFields>& header_fields() {
  using Block = PackedBlock<Format>;
  static const std::optional<HeaderFields> fields = HeaderFields::find(
      {[](const uint8_t* header, int span) { return Format::affine(header, span); },
       Format::kHeaderBytes, Block::kSpans, Block::kFactors, Block::kHasMultipliers});
  return fields;
}

// One row's share of a block of a panel.
template <typename Byte>
struct Lane {
  Byte* block;
  int64_t width;
  int64_t row;

  template <typename T>
  Byte* field(int64_t at, int64_t index) const {
    return block + at * width + (index * width + row) * sizeof(T);
  }
};

template <typename Format>
void pack_block(const HeaderFields& fields, const uint8_t* block, const Lane<std::byte>& to) {
  using Block = PackedBlock<Format>;
  const HeaderFields::Values values = fields.split(block + Format::kHeaderOffset);
  for (int i = 0; i < Block::kFactors; ++i) store(to.field<uint16_t>(0, i), values.factors[i]);
  for (int i = 0; i < Block::kCodesAt - Block::kMultipliersAt; ++i) {
    store(to.field<int8_t>(Block::kMultipliersAt, i), values.multipliers[i]);
  }
  uint8_t codes[Format::kElements];
  read_codes<Format>(block, codes);
  for (int group = 0; group < Block::kGroups; ++group) {
    uint32_t words[Block::kCodeBits] = {};
#pragma GCC unroll 8
    for (int quad = 0; quad < kQuads; ++quad) {
      const uint32_t four =
          load<uint32_t>(&codes[4 * (group * kQuads + quad)]) ^ Block::kSignBit * kQuadOfOnes;
      const uint32_t low = four & ((1U << Format::kLowBits) - 1) * kQuadOfOnes;
      words[Block::low_word(quad)] |= low << Block::low_shift(quad);
      if constexpr (Format::kHighBits > 0) {
        words[Block::high_word(quad)] |= (four ^ low) >> Format::kLowBits
                                                             << Block::high_shift(quad);
      }
    }
    for (int i = 0; i < Block::kCodeBits; ++i) {
      store(to.field<uint32_t>(Block::kCodesAt, group * Block::kCodeBits + i), words[i]);
    }
  }
}

template <typename Format>
void unpack_block(const HeaderFields& fields, const Lane<const std::byte>& from, uint8_t* block) {
  using Block = PackedBlock<Format>;
  HeaderFields::Values values;
  for (int i = 0; i < Block::kFactors; ++i)
    values.factors[i] = load<uint16_t>(from.field<uint16_t>(0, i));
  for (int i = 0; i < Block::kCodesAt - Block::kMultipliersAt; ++i) {
    values.multipliers[i] = load<int8_t>(from.field<int8_t>(Block::kMultipliersAt, i));
  }
  std::fill_n(block, Format::kBytes, 0);
  fields.join(values, block + Format::kHeaderOffset);
  for (int element = 0; element < Format::kElements; ++element) {
    const int first_word = element / simd::kGroupElements * Block::kCodeBits;
    const int quad = element / 4 % kQuads;
    const auto bits = [&](int word, int shift, int count) {
      const std::byte* bytes = from.field<uint32_t>(Block::kCodesAt, first_word + word);
      return std::to_integer<int>(bytes[element % 4]) >> shift & ((1 << count) - 1);
    };
    int code = bits(Block::low_word(quad), Block::low_shift(quad), Format::kLowBits);
    if constexpr (Format::kHighBits > 0) {
      code |= bits(Block::high_word(quad), Block::high_shift(quad), Format::kHighBits)
              << Format::kLowBits;
    }
    write_code<Format>(block, element, code ^ Block::kSignBit);
  }
}

// A format's part in packing, so that the loops around it are compiled once.
struct Packer {
  int64_t block_bytes = 0;               // 0 if the type cannot be packed.
  const HeaderFields* fields = nullptr;  // Null if blocks stay as they are.
  void (*pack)(const HeaderFields&, const uint8_t*, const Lane<std::byte>&) = nullptr;
  void (*unpack)(const HeaderFields&, const Lane<const std::byte>&, uint8_t*) = nullptr;
};

Packer packer_of(Type type) {
  Packer packer;
  visit_format(BlockFormats{}, type, [&]<typename Format>(Format) {
    if constexpr (kFillsLanes<Format>) {
      constexpr int kCodeBytes = Format::kElements * PackedBlock<Format>::kCodeBits / 8;
      static_assert(Format::kHeaderBytes + kCodeBytes == Format::kBytes);
      if (const std::optional<HeaderFields>& fields = header_fields<Format>()) {
        packer = {PackedBlock<Format>::kBytes, &*fields, pack_block<Format>, unpack_block<Format>};
      }
    } else if constexpr (kIsExpanded<Format>) {
      packer = {Format::kBytes};
    }
  });
  return packer;
}

int64_t panels_per_matrix(const Machine& machine, const Layout& layout) {
  return divide_up(layout.shape[1], machine.simd->panel_width);
}

// Calls `visit(offset of the block in the dense matrices, its lane in the packed ones)`.
template <typename Byte, typename Visitor>
void for_each_block(const Machine& machine, const Layout& layout, Byte* packed,
                    const Visitor& visit) {
  const int64_t width = machine.simd->panel_width;
  const int64_t panels = panels_per_matrix(machine, layout);
  const int64_t size = panel_bytes(machine, layout);
  const TypeInfo& info = type_info(layout.type);
  const int64_t blocks = layout.columns() / info.block_elements;
  machine.pool->for_each(panels * layout.shape[2] * layout.shape[3], [&](int64_t panel) {
    const int64_t first = panel % panels * width;
    const int64_t rows = std::min(width, layout.shape[1] - first);
    if constexpr (!std::is_const_v<Byte>) {
      if (rows < width) std::memset(packed + panel * size, 0, size);
    }
    for (int64_t block = 0; block < blocks; ++block) {
      Byte* start = packed + panel * size + block * (size / blocks);
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t dense_row = panel / panels * layout.shape[1] + first + row;
        visit((dense_row * blocks + block) * info.block_bytes, Lane<Byte>{start, width, row});
      }
    }
  });
}

}  // namespace

int64_t panel_bytes(const Machine& machine, const Layout& layout) {
  const int64_t blocks = layout.columns() / type_info(layout.type).block_elements;
  return blocks * packer_of(layout.type).block_bytes * machine.simd->panel_width;
}

uint64_t packed_bytes(const Machine& machine, const Layout& layout) {
  const int64_t bytes = panel_bytes(machine, layout) * panels_per_matrix(machine, layout) *
                        layout.shape[2] * layout.shape[3];
  return bytes <= 2 * layout.span_bytes() ? bytes : 0;
}

void pack(const Machine& machine, std::byte* packed, const std::byte* dense, const Layout& layout) {
  const Packer packer = packer_of(layout.type);
  for_each_block(machine, layout, packed, [&](int64_t offset, const Lane<std::byte>& lane) {
    if (packer.fields == nullptr) {
      std::memcpy(lane.block + lane.row * packer.block_bytes, dense + offset, packer.block_bytes);
    } else {
      packer.pack(*packer.fields, reinterpret_cast<const uint8_t*>(dense + offset), lane);
    }
  });
}

void unpack(const Machine& machine, std::byte* dense, const std::byte* packed,
            const Layout& layout) {
  const Packer packer = packer_of(layout.type);
  for_each_block(machine, layout, packed, [&](int64_t offset, const Lane<const std::byte>& lane) {
    if (packer.fields == nullptr) {
      std::memcpy(dense + offset, lane.block + lane.row * packer.block_bytes, packer.block_bytes);
    } else {
      packer.unpack(*packer.fields, lane, reinterpret_cast<uint8_t*>(dense + offset));
    }
  });
}

}  // namespace outboard::cpu
