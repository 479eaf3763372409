// How tiles of keys and values reach shared memory. Cells past the last repeat it, and so do the
// columns that pad a slice: their queries are zero, and their sums are not stored.
#pragma once

#include "device/gpu/kernels/attention_flash_share.cuh"
#include "device/gpu/kernels/tensor_core.cuh"

namespace outboard::gpu::flash {

/// Eight elements as f16, from a column that is a multiple of eight.
template <typename Format>
OUTBOARD_DEVICE uint4 decode_octet(const std::byte* row, unsigned column) {
  const auto* block =
      reinterpret_cast<const uint8_t*>(row) + column / Format::kElements * Format::kBytes;
  const int first = static_cast<int>(column & (Format::kElements - 8));
  uint32_t pairs[4];
  if constexpr (Format::kHighBits == 0 && !Format::kHasOffset && !HasCodeBook<Format>) {
    // Neighbours are in neighbouring bytes, and under the exponent 0x64 read as 1024 + their code.
    constexpr bool kSigned = Format::kLowBits == 8;
    constexpr uint32_t kMask = 0x00010001U * ((1U << Format::kLowBits) - 1);
    const __half2 zero = __float2half2_rn(1024 + (kSigned ? 128 : Format::kZeroPoint));
    const __half2 scale = __float2half2_rn(read_affine<Format>(block, 0).scale);
    const auto bit = static_cast<unsigned>(Format::low_bit(first));
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t bytes = __byte_perm(load<uint16_t>(block + bit / 8 + 2 * i), 0, 0x4140);
      const uint32_t biased =
          mask_and_flip(bytes >> bit % 8, kMask, kSigned ? 0x64806480U : 0x64006400U);
      pairs[i] = reinterpret_bits<uint32_t>(
          __hmul2(__hsub2(reinterpret_bits<__half2>(biased), zero), scale));
    }
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      pairs[i] = f16_pair(decode_element<Format>(block, first | 2 * i),
                          decode_element<Format>(block, first | (2 * i + 1)));
    }
  }
  return {pairs[0], pairs[1], pairs[2], pairs[3]};
}

OUTBOARD_DEVICE uint32_t narrow_bf16_pair(uint32_t pair) {
  return f16_pair(__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000U));
}

template <int kColumns, Form kForm>
class Tiles {
  static constexpr bool kGeneral = kForm == Form::general;
  static constexpr int kPitch = cell_pitch(kColumns);
  static constexpr int kPieces = kColumns / 8;  // Of 16 bytes, in a row of a slice.

 public:
  OUTBOARD_DEVICE Tiles(const Arguments& args, const Share& share) : args_(args), share_(share) {
    const Attention& attention = args.attention;
    keys_ = shared_matrix(attention.k, attention.q, share.kv_head * share.group, share.batch);
    values_ = shared_matrix(attention.v, attention.q, share.kv_head * share.group, share.batch);
  }

  OUTBOARD_DEVICE bool decodes() const { return kGeneral && args_.decodes; }

  OUTBOARD_DEVICE void prefetch() const {
    const int tile_cells = share_.teams.tile_cells();
    const int count = min(args_.prefetched_tiles, share_.tiles) * tile_cells;
    for (int i = static_cast<int>(threadIdx.x); i < count; i += share_.threads) {
#pragma unroll
      for (int which = 0; which < 2; ++which) {
        const std::byte* from = row(which, share_.first_cell(i / tile_cells) + i % tile_cells);
        const int before = kGeneral ? skew(from) : 0;
        prefetch_to_l2(from - before, round_up(before + args_.caches[which].row_bytes, 16));
      }
    }
  }

  OUTBOARD_DEVICE void fetch(int tile, int stage) const {
    const int first_cell = share_.first_cell(tile);
    if constexpr (kGeneral) {
#pragma unroll 1
      for (int which = 0; which < args_.fetched_caches; ++which) {
        if (args_.decodes) {
          fetch_raw(which, first_cell, stage);
        } else {
          fetch_slices(which, first_cell, stage);
        }
      }
    } else {
      constexpr Teams kTeams = teams_of(kForm);
      const int thread = static_cast<int>(threadIdx.x);
      const int piece = thread % kPieces * 16;
#pragma unroll
      for (int first = 0; first < kTeams.tile_cells();
           first += kTeams.count() * kTeamWidth / kPieces) {
        const int cell = first + thread / kPieces;
#pragma unroll
        for (int which = 0; which < 2; ++which) {
          copy_async(
              stage_at(stage) + offset(which) + cell * kPitch + piece,
              row(which, first_cell + cell) + min(piece, args_.caches[which].row_bytes - 16));
        }
      }
    }
  }

  OUTBOARD_DEVICE void decode(int tile, int stage) const {
#pragma unroll 1
    for (int which = 0; which < args_.fetched_caches; ++which) {
      const auto decode_with = [&](const auto& octet_at) OUTBOARD_INLINED {
        decode_slices(which, share_.first_cell(tile), stage, octet_at);
      };
      const Type type = args_.caches[which].type;
      const bool quantised =
          visit_format(CacheFormats{}, type, [&]<typename Format>(Format) OUTBOARD_INLINED {
            decode_with([](const std::byte* from, int column)
                            OUTBOARD_INLINED { return decode_octet<Format>(from, column); });
          });
      if (quantised) continue;
      decode_with([type](const std::byte* from, int column) {
        const auto bits = load<uint4>(from + column * 2);
        return type == Type::f16 ? bits
                                 : uint4{narrow_bf16_pair(bits.x), narrow_bf16_pair(bits.y),
                                         narrow_bf16_pair(bits.z), narrow_bf16_pair(bits.w)};
      });
    }
  }

  /// In f16. A slice that the cache does not have repeats its last.
  OUTBOARD_DEVICE const std::byte* at(int which, int stage, int slice, int cell) const {
    const std::byte* tile = decodes() ? decoded() : stage_at(stage);
    const int slices_before = kGeneral ? min(slice, args_.caches[which].slices - 1) : 0;
    return tile + offset(which) + (slices_before * share_.teams.tile_cells() + cell) * kPitch;
  }

 private:
  static constexpr int kCellsAtOnce = 4;
  static constexpr int kCacheBytes = teams_of(kForm).tile_cells() * kPitch;

  static OUTBOARD_DEVICE int skew(const std::byte* address) {
    return static_cast<int>(reinterpret_cast<uintptr_t>(address) % 16);
  }
  OUTBOARD_DEVICE const std::byte* row(int which, int cell) const {
    return (which == 0 ? keys_ : values_) +
           min(cell, share_.cells - 1) * args_.caches[which].stride;
  }
  OUTBOARD_DEVICE int offset(int which) const {
    return kGeneral ? args_.caches[which].offset : which * kCacheBytes;
  }
  OUTBOARD_DEVICE std::byte* decoded() const {
    return dynamic_shared_memory() + args_.decoded_offset;
  }
  OUTBOARD_DEVICE std::byte* stage_at(int stage) const {
    return dynamic_shared_memory() + (kGeneral ? args_.stages_offset + stage * args_.stage_bytes
                                               : int{sizeof(Fixed)} + stage * 2 * kCacheBytes);
  }

  // Sixteen neighbouring threads take a run of 16 pieces in kCellsAtOnce cells.
  template <typename Visitor>
  OUTBOARD_DEVICE void for_each_piece(int runs, const Visitor& visit) const {
    const int groups = share_.teams.tile_cells() / kCellsAtOnce;
    const int shift = __ffs(groups) - 1;
    const int thread = static_cast<int>(threadIdx.x);
#pragma unroll 1
    for (int item = thread / 16; item < runs * groups; item += share_.threads / 16)
      visit((item & (groups - 1)) * kCellsAtOnce, item >> shift, thread % 16);
  }

  OUTBOARD_DEVICE std::byte* piece_in(std::byte* tile, int which, int cell, int slice,
                                      int piece) const {
    return tile + offset(which) + (slice * share_.teams.tile_cells() + cell) * kPitch + piece * 16;
  }

  OUTBOARD_DEVICE void fetch_slices(int which, int first_cell, int stage) const {
    const Cache& cache = args_.caches[which];
    for_each_piece(cache.slices, [&](int cell, int slice, int piece) {
      std::byte* to = piece_in(stage_at(stage), which, cell, slice, piece);
      const int byte = min((slice * 16 + piece) * 16, cache.row_bytes - 16);
#pragma unroll
      for (int i = 0; i < kCellsAtOnce; ++i)
        copy_async(to + i * kPitch, row(which, first_cell + cell + i) + byte);
    });
  }

  OUTBOARD_DEVICE void fetch_raw(int which, int first_cell, int stage) const {
    const Cache& cache = args_.caches[which];
    for_each_piece(divide_up(cache.raw_pitch, 256), [&](int cell, int run, int piece) {
      const int byte = (run * 16 + piece) * 16;
      std::byte* to = stage_at(stage) + cache.raw_offset + cell * cache.raw_pitch + byte;
#pragma unroll
      for (int i = 0; i < kCellsAtOnce; ++i) {
        const std::byte* from = row(which, first_cell + cell + i);
        if (byte < skew(from) + cache.row_bytes)
          copy_async(to + i * cache.raw_pitch, from - skew(from) + byte);
      }
    });
  }

  template <typename OctetAt>
  OUTBOARD_DEVICE void decode_slices(int which, int first_cell, int stage,
                                     const OctetAt& octet_at) const {
    const Cache& cache = args_.caches[which];
    for_each_piece(cache.slices, [&](int cell, int slice, int piece) OUTBOARD_INLINED {
      const std::byte* from = stage_at(stage) + cache.raw_offset + cell * cache.raw_pitch;
      const int column = min((slice * 16 + piece) * 8, cache.columns - 8);
      uint4 octets[kCellsAtOnce];
#pragma unroll
      for (int i = 0; i < kCellsAtOnce; ++i) {
        octets[i] =
            octet_at(from + i * cache.raw_pitch + skew(row(which, first_cell + cell + i)), column);
      }
      std::byte* to = piece_in(decoded(), which, cell, slice, piece);
#pragma unroll
      for (int i = 0; i < kCellsAtOnce; ++i) store(to + i * kPitch, octets[i]);
    });
  }

  const Arguments& args_;
  const Share& share_;
  const std::byte* keys_;
  const std::byte* values_;
};

}  // namespace outboard::gpu::flash
