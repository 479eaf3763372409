// Copies, conversions, and rows gathered or scattered by id: one thread for each element, or for
// each block of a quantised destination.
#include "device/gpu/kernels/elements.cuh"
#include "device/gpu/kernels/move.h"

namespace outboard::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kWideBytes = 16;

enum class Indexed : uint8_t { neither, source, destination };

struct MoveArguments {
  Tensor from;
  Tensor to;
  Tensor ids;
  Indexed indexed = Indexed::neither;
  bool from_work = false;
  uint64_t work_offset = 0;
  int64_t units = 0;
  int unit_elements = 1;
  int unit_bytes = 0;
  bool has_aligned_blocks = false;  // The source is rows of f32 that no unit straddles.
};

struct Position {
  std::byte* row;  // Null for an id out of range.
  int column;
};

OUTBOARD_DEVICE Position locate(const MoveArguments& args, bool source, int64_t element,
                                const Context& context) {
  const Tensor& tensor = source ? args.from : args.to;
  const auto row = static_cast<int>(element / tensor.columns());
  const auto column = static_cast<int>(element - row * tensor.columns());
  if (args.indexed == (source ? Indexed::source : Indexed::destination)) {
    const RowIndex at = split_row((source ? args.to : args.from).shape, row);
    return {indexed_row(tensor, args.ids, at, context), column};
  }
  const RowIndex at = split_row(tensor.shape, row);
  std::byte* base = source && args.from_work ? context.work + args.work_offset : tensor.data;
  return {base + tensor.row_offset(at.i1, at.i2, at.i3), column};
}

OUTBOARD_DEVICE float read_any(const Tensor& tensor, Position at) {
  if (at.row == nullptr) return 0;
  if (is_quantised(tensor.type)) return read_quantised(tensor.type, at.row, at.column);
  return load_number(tensor.type, at.row + at.column * tensor.strides[0]);
}

template <typename Word>
OUTBOARD_DEVICE void copy_words(std::byte* to, const std::byte* from, int bytes) {
  for (int at = 0; at < bytes; at += sizeof(Word)) {
    store(to + at, from != nullptr ? load<Word>(from + at) : Word{0});
  }
}

OUTBOARD_DEVICE void copy_unit(const MoveArguments& args, std::byte* to, Position from) {
  const std::byte* unit = from.row == nullptr
                              ? nullptr
                              : from.row + from.column / args.unit_elements * args.from.strides[0];
  if (args.unit_bytes % 2 == 1) {
    copy_words<uint8_t>(to, unit, args.unit_bytes);
  } else if (args.unit_bytes == kWideBytes) {
    store(to, unit != nullptr ? load<uint4>(unit) : uint4{});
  } else if (args.unit_bytes == 4) {
    copy_words<uint32_t>(to, unit, 4);
  } else {
    copy_words<uint16_t>(to, unit, args.unit_bytes);
  }
}

// In registers from end to end, where a thread would otherwise wait for each value and code in
// turn.
template <typename Format>
OUTBOARD_DEVICE void encode_aligned_block(std::byte* to, const std::byte* from) {
  float values[Format::kElements];
#pragma unroll
  for (int i = 0; i < Format::kElements; i += 4) {
    const auto four = load<float4>(from + i * sizeof(float));
    values[i] = four.x;
    values[i + 1] = four.y;
    values[i + 2] = four.z;
    values[i + 3] = four.w;
  }
  alignas(4) uint8_t block[Format::kBytes] = {};
  Format::encode(values, block);
  // In pairs: asked for the scale's low byte alone, nvcc converts the f16's value to a byte.
#pragma unroll
  for (int i = 0; i < Format::kBytes; i += 2) store(to + i, load<uint16_t>(block + i));
}

template <bool kEncodes>
__global__ void __launch_bounds__(kThreads)
    move(OUTBOARD_ARGUMENTS MoveArguments args, Context context) {
  begin_kernel(context);
  for (int64_t unit = grid_thread(); unit < args.units; unit += grid_threads()) {
    const int64_t element = unit * args.unit_elements;
    const Position to = locate(args, false, element, context);
    if (to.row == nullptr) continue;
    std::byte* address = to.row + to.column / args.unit_elements * args.to.strides[0];
    Position from = locate(args, true, element, context);
    if constexpr (kEncodes) {
      const auto encode_quickly = [&]<typename Format>(Format) OUTBOARD_INLINED {
        encode_aligned_block<Format>(address, from.row + from.column * sizeof(float));
      };
      if (args.has_aligned_blocks &&
          visit_format(FormatList<Q8_0, Q4_0>{}, args.to.type, encode_quickly))
        continue;
      float values[32];
#pragma unroll 1
      for (int i = 0; i < args.unit_elements; ++i, ++from.column) {
        if (from.column == args.from.columns()) from = locate(args, true, element + i, context);
        values[i] = read_any(args.from, from);
      }
      visit_format(BlockFormats{}, args.to.type, [&]<typename Format>(Format) {
        if constexpr (Encodable<Format>) {
          static_assert(Format::kElements <= 32);
          Format::encode(values, reinterpret_cast<uint8_t*>(address));
        }
      });
    } else if (args.from.type == args.to.type) {
      copy_unit(args, address, from);
    } else {
      store_number(args.to.type, address, read_any(args.from, from));
    }
  }
}

void add_move(Launches& launches, const char* name, MoveArguments args) {
  const TypeInfo& unit = type_info(args.to.type);
  args.unit_elements = unit.block_elements;
  args.unit_bytes = unit.block_bytes;
  const auto is_wide = [&](const Tensor& tensor) {
    return tensor.type == args.to.type && !is_quantised(tensor.type) &&
           tensor.row_bytes() % kWideBytes == 0 && tensor.has_aligned_rows(kWideBytes);
  };
  if (is_wide(args.from) && is_wide(args.to)) {
    args.unit_elements = kWideBytes / unit.block_bytes;
    args.unit_bytes = kWideBytes;
    args.from.strides[0] = args.to.strides[0] = kWideBytes;
  }
  args.units =
      (args.indexed == Indexed::source ? args.to : args.from).elements() / args.unit_elements;
  const bool encodes = is_quantised(args.to.type) && args.from.type != args.to.type;
  args.has_aligned_blocks = args.indexed != Indexed::source && !args.from_work &&
                            has_float4_rows(args.from) &&
                            args.from.columns() % args.unit_elements == 0;
  launches.add(name, encodes ? move<true> : move<false>,
               strided_geometry(args.units, kThreads, kThreads), args);
}

constexpr int kBlocksPerWrite = 8;

__global__ void __launch_bounds__(kThreads)
    small_writes(OUTBOARD_ARGUMENTS SmallWrites batch, Context context) {
  begin_kernel(context);
  const SmallWrites::Write& write = batch.writes[blockIdx.x / kBlocksPerWrite];
  const int thread = static_cast<int>(blockIdx.x % kBlocksPerWrite * kThreads + threadIdx.x);
  const bool aligned = reinterpret_cast<uintptr_t>(write.to) % 16 == 0;
  for (uint64_t at = thread * 16; at < write.bytes; at += kBlocksPerWrite * kThreads * 16) {
    const uint4 bits = load_from_peer(reinterpret_cast<const uint4*>(write.from + at));
    if (aligned && at + 16 <= write.bytes) {
      store(write.to + at, bits);
      continue;
    }
    const uint32_t words[] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      if (at + i < write.bytes)
        store(write.to + at + i, static_cast<uint8_t>(words[i / 4] >> (i % 4 * 8)));
    }
  }
}

}  // namespace

void add_copy(Launches& launches, const Tensor& from, const Tensor& to) {
  add_move(launches, "copy", {from, to});
}

void add_copy_from_work(Launches& launches, uint64_t work_offset, const Layout& from,
                        const Tensor& to) {
  add_move(launches, "copy", {Tensor{from}, to, {}, Indexed::neither, true, work_offset});
}

void add_get_rows(Launches& launches, const Tensor& table, const Tensor& ids, const Tensor& rows) {
  add_move(launches, "get_rows", {table, rows, ids, Indexed::source});
}

void add_set_rows(Launches& launches, const Tensor& rows, const Tensor& ids, const Tensor& table) {
  add_move(launches, "set_rows", {rows, table, ids, Indexed::destination});
}

void add_small_writes(Launches& launches, const SmallWrites& batch) {
  launches.add("small_writes", small_writes, {int64_t{batch.count} * kBlocksPerWrite, kThreads},
               batch);
}

}  // namespace outboard::gpu
