// Chooses the kernel for attention and how to cut it up.
#include <bit>
#include <cmath>
#include <span>

#include "base/error.h"
#include "device/gpu/kernels/attention_flash.h"

namespace outboard::gpu {
namespace flash {
namespace {

constexpr int kLanes = 32;  // Of a team.
// A block of this many fits beside the product before it, and then the one after it.
constexpr int kSharingTeams = 4;
// Slices of cells for each multiprocessor, beyond which so few teams of the general form lose more
// time than starting early gains.
constexpr int64_t kMaxSharingSlices = 256;
// The kernel's tanh is good to a millionth of the cap.
constexpr float kMaxSoftCap = 1000;
// Trips to memory, one after another, that cost as much as a kernel of their own.
constexpr int kMaxMergingTrips = 8;

bool is_tile_source(const Tensor& cache) {
  if (is_cache_format(cache.type)) return cache.has_aligned_rows(2);
  return (cache.type == Type::f16 || cache.type == Type::bf16) && cache.columns() % 8 == 0 &&
         cache.has_aligned_rows(16);
}

// Queries are read in pairs, and results written in fours.
bool suits(const Attention& attention) {
  const auto holds = [](const Tensor& tensor, int elements) {
    return tensor.has_aligned_rows(int64_t{elements} * type_info(tensor.type).block_bytes);
  };
  return !attention.k.empty() && is_tile_source(attention.k) && is_tile_source(attention.v) &&
         holds(attention.q, 2) && holds(attention.output, 4) &&
         std::abs(attention.scoring.parameters.soft_cap) <= kMaxSoftCap;
}

bool suits_warpgroups(const Attention& attention, const Capabilities& device) {
  constexpr int64_t kLeastTokens = 64;
  // That kernel never splits the cells, which few tokens on a long cache need.
  constexpr int64_t kMostUnsplitCells = 2048;
  const auto& [q, k, v, output, scoring] = attention;
  const bool alike = std::ranges::all_of(std::array{k, v, output}, [&](const Tensor& tensor) {
    return tensor.type == attention.q.type && tensor.columns() == attention.q.columns();
  });
  return device.warpgroup_mma && alike && q.type != Type::f32 &&
         (q.columns() == 64 || q.columns() == 128) && output.has_aligned_rows(4) && !scoring.mask &&
         scoring.sinks == nullptr && scoring.parameters.soft_cap == 0 &&
         scoring.parameters.scale > 0 && q.shape[1] >= kLeastTokens &&
         (k.shape[1] <= kMostUnsplitCells || q.rows() >= kLeastTokens * device.multiprocessors);
}

// As in latent attention.
bool values_lie_in_keys(const Tensor& k, const Tensor& v) {
  return v.data == k.data && v.type == k.type && v.strides == k.strides &&
         v.columns() <= k.columns() && v.shape[2] == k.shape[2] && v.shape[3] == k.shape[3];
}

Cache cache_of(const Tensor& tensor) {
  const auto columns = static_cast<int>(tensor.columns());
  const auto row_bytes = static_cast<int>(tensor.row_bytes());
  // Copies are of aligned pieces, so a row may come with up to 14 bytes before it.
  return {.stride = tensor.strides[1],
          .type = tensor.type,
          .columns = columns,
          .row_bytes = row_bytes,
          .slices = divide_up(columns, kSliceColumns),
          .raw_pitch = round_up(row_bytes + (tensor.has_aligned_rows(16) ? 0 : 14), 16)};
}

class Planner {
 public:
  Planner(const Attention& attention, const Capabilities& device)
      : device_(device), args_{attention} {
    args_.caches = {cache_of(attention.k), cache_of(attention.v)};
    args_.fetched_caches = values_lie_in_keys(attention.k, attention.v) ? 1 : 2;
    args_.decodes = attention.k.type != Type::f16 || attention.v.type != Type::f16;
    args_.group = static_cast<int>(attention.q.shape[2] / attention.k.shape[2]);
    args_.rows = static_cast<int>(attention.q.shape[1]) * args_.group;
    const int64_t widest = std::max(attention.k.columns(), attention.v.columns());
    args_.causal = attention.scoring.parameters.visible == Visible::causal;
    const bool plain =
        attention.q.type == Type::f32 && attention.output.type == Type::f32 && !args_.causal;
    if (plain && !args_.decodes && widest <= kSliceColumns) {
      form_ = generating() ? Form::few_rows : Form::many_rows;
      slice_columns_ = widest <= 64 ? 64 : kSliceColumns;
      args_.fetched_caches = 2;
    }
  }

  /// False if the heads are too wide for the device.
  bool choose_teams() {
    Teams& teams = args_.teams = teams_of(form_);
    if (form_ != Form::general) return lay_out(1);
    teams.slices = std::max(args_.caches[0].slices, args_.caches[1].slices);
    // Teams without rows of their own repeat the last row, and help to fetch and decode.
    const int least_teams = shares_multiprocessors() ? kSharingTeams : max_teams();
    int cell_groups = 1;
    if (generating()) cell_groups = shares_multiprocessors() ? std::max(2 / teams.slices, 1) : 4;
    for (teams.cell_groups = cell_groups; teams.cell_groups > 0; teams.cell_groups /= 2) {
      const int of_a_row = teams.cell_groups * teams.slices;
      const int wanted = std::max(divide_up(args_.rows, kTeamRows), least_teams / of_a_row);
      // Blocks of a power of two rows divide most batches evenly.
      const auto most = static_cast<int>(std::bit_floor<unsigned>(max_teams() / of_a_row));
      for (teams.row_groups = std::min(wanted, most); teams.row_groups > 0; teams.row_groups /= 2) {
        // A larger tile is not worth the second stage.
        if (lay_out(teams.cell_groups > 1 ? 2 : 1)) return true;
      }
    }
    return false;
  }

  void add_to(Launches& launches) {
    const Attention& attention = args_.attention;
    args_.row_blocks = divide_up(args_.rows, args_.teams.block_rows());
    const int64_t unsplit = args_.row_blocks * attention.k.shape[2] * attention.q.shape[3];
    args_.tiles = static_cast<int>(divide_up(attention.k.shape[1], args_.teams.tile_cells()));
    const auto wanted_splits =
        static_cast<int>(std::max<int64_t>(device_.multiprocessors / unsplit, 1));
    const int block_tiles = divide_up(args_.tiles, wanted_splits);
    args_.splits = divide_up(args_.tiles, block_tiles);
    require(unsplit * args_.splits <= INT32_MAX, "an attention is too large for one launch");
    args_.blocks = static_cast<int>(unsplit * args_.splits);
    args_.stages = std::min({block_tiles, generating() ? 3 : 2, affordable_stages()});
    args_.prefetched_tiles = generating() && device_.dependent_launch ? 2 : 0;
    // A scan costs a trip to memory, which fetching a few tiles too many does not.
    const Tensor& mask = attention.scoring.mask;
    args_.scans_mask = mask && block_tiles > 2;
    args_.has_f16_mask_octets = mask && !args_.causal && mask.type == Type::f16 &&
                                mask.columns() % 8 == 0 && mask.has_aligned_rows(16);
    while (block_tiles > kMaskFlags << args_.flag_shift) ++args_.flag_shift;
    plan_merging(launches, unsplit);
    add_kernels(launches, form_, slice_columns_, shared_bytes(args_.stages), args_);
  }

 private:
  bool generating() const { return args_.rows <= kTeamRows; }

  bool shares_multiprocessors() const {
    const Attention& attention = args_.attention;
    const int64_t cells = attention.k.shape[1] * attention.k.shape[2] * attention.q.shape[3];
    return generating() &&
           (form_ != Form::general ||
            cells * args_.teams.slices <= kMaxSharingSlices * device_.multiprocessors);
  }

  // False if that many stages do not fit.
  bool lay_out(int stages) {
    const Teams& teams = args_.teams;
    int tile_bytes = 0;
    int raw_bytes = 0;
    for (Cache& cache : std::span(args_.caches).first(args_.fetched_caches)) {
      cache.offset = tile_bytes;
      cache.raw_offset = raw_bytes;
      tile_bytes += cache.slices * teams.tile_cells() * cell_pitch(slice_columns_);
      raw_bytes += teams.tile_cells() * cache.raw_pitch;
    }
    const int scores = teams.slices == 1 ? 0 : teams.count() * kTeamRows * teams.cells;
    args_.decoded_offset = static_cast<int>(sizeof(Fixed) + scores * sizeof(float));
    args_.stages_offset = args_.decoded_offset + (args_.decodes ? tile_bytes : 0);
    args_.stage_bytes = args_.decodes ? raw_bytes : tile_bytes;
    return shared_bytes(stages) <= device_.block_shared_bytes;
  }

  // The teams' sums take the place of everything after Fixed.
  int shared_bytes(int stages) const {
    const int sums = args_.teams.count() * kTeamRows * sums_pitch(slice_columns_);
    return std::max(args_.stages_offset + stages * args_.stage_bytes,
                    static_cast<int>(sizeof(Fixed) + sums * sizeof(float)));
  }

  int affordable_stages() const {
    const bool shares = shares_multiprocessors() && device_.dependent_launch &&
                        shared_bytes(args_.decodes ? 1 : 2) <= device_.half_shared_bytes();
    const int room = shares ? device_.half_shared_bytes() : device_.block_shared_bytes;
    return (room - args_.stages_offset) / args_.stage_bytes;
  }

  void plan_merging(Launches& launches, int64_t unsplit) {
    args_.part_rows = std::min(args_.rows, args_.teams.block_rows());
    args_.part_quads = args_.caches[1].slices * slice_columns_ / 4;
    if (args_.splits == 1) return;
    args_.parts_offset = launches.take_work(unsplit * args_.part_rows * args_.splits *
                                            (args_.part_quads + 1) * 4 * sizeof(float));
    const int batches = divide_up(args_.splits, kPartsInFlight);
    const int rounds = divide_up(args_.part_rows * args_.part_quads, args_.teams.count() * kLanes);
    if (rounds * batches <= kMaxMergingTrips) return;
    args_.merging_lanes = static_cast<int>(std::bit_floor<unsigned>(std::min(batches, kLanes)));
  }

  const Capabilities& device_;
  Arguments args_;
  Form form_ = Form::general;
  int slice_columns_ = kSliceColumns;
};

}  // namespace
}  // namespace flash

void add_attention(Launches& launches, const Attention& attention) {
  if (flash::suits_warpgroups(attention, launches.capabilities()) &&
      add_hopper_attention(launches, attention)) {
    return;
  }
  if (flash::suits(attention)) {
    flash::Planner planner(attention, launches.capabilities());
    if (planner.choose_teams()) return planner.add_to(launches);
  }
  add_plain_attention(launches, attention);
}

}  // namespace outboard::gpu
