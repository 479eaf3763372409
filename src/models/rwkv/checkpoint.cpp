#include "models/rwkv/checkpoint.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "base/error.h"
#include "formats/mapped_file.h"
#include "models/rwkv/naming.h"

namespace outboard::rwkv {
namespace {

using formats::Extents;
using formats::StoredTensor;
using formats::TensorFile;

std::string joined(std::string_view prefix, std::string_view name) {
  return std::string(prefix).append(name);
}

std::string with_letter(std::string name, char letter) {
  std::ranges::replace(name, '*', letter);
  return name;
}

Extents without_ones(Extents shape) {
  std::erase(shape, 1);
  return shape;
}

bool has_name(const TensorFile& file, std::string_view prefix, std::string_view suffix) {
  return std::ranges::any_of(file.tensors, [&](const auto& entry) {
    return entry.first.starts_with(prefix) && entry.first.ends_with(suffix);
  });
}

std::string describe_other_model(const TensorFile& file) {
  if (file.tensors.empty()) return "it holds no tensors";
  if (has_name(file, "", "time_maa_x")) return "it is RWKV-6";
  if (has_name(file, "", "time_decay")) return "it is RWKV-4 or RWKV-5";
  const auto* type = file.find_metadata<std::string>("config.model_type");
  const std::string example = "its tensors have names like " + file.tensors.begin()->first;
  return type != nullptr ? fmt::format("config.json says {}, and {}", *type, example) : example;
}

class CheckpointReader {
 public:
  explicit CheckpointReader(const TensorFile& file) : file_(file) {
    for (const auto& [name, tensor] : file.tensors) unread_.insert(name);
    recognise();
    find_sizes();
  }

  Checkpoint read() {
    const Extents table{sizes_.vocabulary, sizes_.width};
    Checkpoint model{.sizes = sizes_,
                     .embedding = shaped(joined(root_, names_.embedding), table),
                     .embedding_norm = norm(joined(root_, names_.embedding_norm))};
    for (int64_t index = 0, count = count_layers(); index < count; ++index) {
      model.layers.push_back({time_mix(index), channel_mix(layer_prefix(index))});
    }
    model.output_norm = norm(joined(root_, names_.output_norm));
    model.head = shaped(joined(root_, names_.head), table);
    add_attention(model.layers);
    if (!unread_.empty()) {
      fail(ErrorCode::invalid_argument,
           "this is not RWKV-7 or RWKV-X but another architecture: neither has the tensor {}",
           *unread_.begin());
    }
    return model;
  }

 private:
  void recognise() {
    const auto* architecture = file_.find_metadata<std::string>("general.architecture");
    if (architecture != nullptr && *architecture != "rwkv7") {
      fail(ErrorCode::invalid_argument, "this is not RWKV-7 or RWKV-X: its architecture is {}",
           *architecture);
    }
    if (has_name(file_, kRecurrentPrefix, "")) root_ = kRecurrentPrefix;
    for (const Naming& naming : {kBlinkDlNaming, kFlaNaming, kGgufNaming}) {
      names_ = naming;
      // Two tensors that no other architecture has; either may be the one that is missing.
      const std::string layers = joined(root_, naming.layers);
      if (has_name(file_, layers, naming.bonus) || has_name(file_, layers, naming.rate_share))
        return;
    }
    fail(ErrorCode::invalid_argument, "this is not RWKV-7 or RWKV-X: {}",
         describe_other_model(file_));
  }

  void find_sizes() {
    const Extents table = extents_of_matrix(joined(root_, names_.embedding));
    const auto* given = file_.find_metadata<int64_t>("rwkv7.wkv.head_size");
    sizes_ = {.vocabulary = table[0], .width = table[1]};
    sizes_.head_size =
        given != nullptr ? *given : extents_of_matrix(joined(layer_prefix(0), names_.bonus))[1];
    require(sizes_.head_size > 0 && sizes_.width % sizes_.head_size == 0,
            "heads of {} channels do not divide the width {} of {}{}", sizes_.head_size,
            sizes_.width, root_, names_.embedding);
    sizes_.heads = sizes_.width / sizes_.head_size;

    const auto* epsilon = file_.find_metadata<double>("rwkv7.attention.layer_norm_epsilon");
    if (epsilon == nullptr) epsilon = from_config<double>("config.norm_eps");
    if (epsilon != nullptr) {
      require(std::abs(*epsilon - 1e-5) < 1e-10, "its norms use the epsilon {}, not RWKV-7's 1e-5",
              *epsilon);
    }
  }

  // Only fla-hub's files come with a config.json. Beside any other, it is some other model's.
  template <typename T>
  const T* from_config(std::string_view key) const {
    return names_.layers == kFlaNaming.layers ? file_.find_metadata<T>(key) : nullptr;
  }

  int64_t count_numbered(const std::string& prefix) const {
    int64_t count = 0;
    for (const auto& [name, tensor] : file_.tensors) {
      int32_t index = -1;
      if (!name.starts_with(prefix)) continue;
      std::from_chars(name.data() + prefix.size(), name.data() + name.size(), index);
      count = std::max(count, int64_t{index} + 1);
    }
    return count;
  }

  // The declared count tells if the last layers are missing altogether.
  int64_t count_layers() const {
    const auto* declared = file_.find_metadata<int64_t>("rwkv7.block_count");
    if (declared == nullptr) declared = from_config<int64_t>("config.num_hidden_layers");
    return std::max({count_numbered(joined(root_, names_.layers)), int64_t{1},
                     declared != nullptr ? *declared : 0});
  }

  std::string layer_prefix(int64_t index) const {
    return fmt::format("{}{}{}.", root_, names_.layers, index);
  }

  const StoredTensor& take(const std::string& name) {
    const auto found = file_.tensors.find(name);
    require(found != file_.tensors.end(), "the tensor {} is missing", name);
    const StoredTensor& tensor = found->second;
    require(is_real(tensor.type), "the tensor {} holds integers", name);
    require(!tensor.bytes.empty(), "the tensor {} is empty", name);
    unread_.erase(name);
    return tensor;
  }

  Extents extents_of_matrix(const std::string& name) {
    const Extents& shape = take(name).shape;
    const Extents extents = shape.size() == 2 ? shape : without_ones(shape);
    require(extents.size() == 2, "the tensor {} has the shape {}, but should be a matrix", name,
            formats::describe(shape));
    return extents;
  }

  StoredTensor shaped(const std::string& name, const Extents& expected) {
    const StoredTensor& tensor = take(name);
    require(without_ones(tensor.shape) == without_ones(expected),
            "the tensor {} has the shape {}, but should have {}", name,
            formats::describe(tensor.shape), formats::describe(expected));
    formats::dense_bytes(tensor.type, expected);  // Rows must remain whole blocks.
    return {tensor.type, expected, tensor.bytes};
  }

  // The extent beside the width, on whichever side the file has it.
  int64_t inner_extent(const std::string& name) {
    const StoredTensor& tensor = take(name);
    const Extents& shape = tensor.shape;
    if (shape.size() != 2) return std::max<int64_t>(tensor.elements() / sizes_.width, 1);
    if (shape[0] == sizes_.width || shape[1] == sizes_.width)
      return tensor.elements() / sizes_.width;
    return std::abs(shape[0] - sizes_.width) < std::abs(shape[1] - sizes_.width) ? shape[1]
                                                                                 : shape[0];
  }

  Vector vector(const std::string& name) { return shaped(name, {sizes_.width}).to_floats(); }
  Matrix square(const std::string& name) { return shaped(name, {sizes_.width, sizes_.width}); }
  Norm norm(const std::string& name) { return {vector(name + ".weight"), vector(name + ".bias")}; }

  LowRank low_rank(const std::string& layer, char letter) {
    const auto name = [&](std::string_view part) {
      return with_letter(joined(layer, part), letter);
    };
    const auto matrix = [&](std::string_view part, int64_t out, int64_t in) {
      return names_.low_ranks_are_in_by_out ? shaped(name(part), {in, out}).transposed()
                                            : shaped(name(part), {out, in});
    };
    const int64_t rank = inner_extent(name(names_.down));
    return {matrix(names_.down, rank, sizes_.width), matrix(names_.up, sizes_.width, rank),
            letter == 'g' ? Vector() : vector(name(names_.bias))};
  }

  Vector shifts(const std::string& layer) {
    const std::string stacked = joined(layer, names_.stacked_shifts);
    if (names_.shift.empty() || file_.tensors.contains(stacked)) {
      return shaped(stacked, {6, sizes_.width}).to_floats();
    }
    Vector all;
    for (const char letter : std::string_view("rwkvag")) {
      const Vector one = vector(with_letter(joined(layer, names_.shift), letter));
      all.insert(all.end(), one.begin(), one.end());
    }
    return all;
  }

  Vector bonus(const std::string& name) {
    if (take(name).shape.size() == 1) return vector(name);
    return shaped(name, {sizes_.heads, sizes_.head_size}).to_floats();
  }

  TimeMix time_mix(int64_t index) {
    const std::string layer = layer_prefix(index);
    const auto name = [&](std::string_view part) { return joined(layer, part); };
    if (index == 0) {  // Some files have a value residual here, which nothing uses.
      for (const auto part : {names_.down, names_.up, names_.bias}) {
        unread_.erase(with_letter(name(part), 'v'));
      }
    }
    return {.norm = norm(name(names_.time_norm)),
            .shift = shifts(layer),
            .receptance = square(name(names_.receptance)),
            .key = square(name(names_.key)),
            .value = square(name(names_.value)),
            .output = square(name(names_.output)),
            .decay = low_rank(layer, 'w'),
            .rate = low_rank(layer, 'a'),
            .gate = low_rank(layer, 'g'),
            .value_residual = index > 0 ? std::optional(low_rank(layer, 'v')) : std::nullopt,
            .removal_scale = vector(name(names_.removal_scale)),
            .rate_share = vector(name(names_.rate_share)),
            .bonus = bonus(name(names_.bonus)),
            .head_norm = norm(name(names_.head_norm))};
  }

  ChannelMix channel_mix(const std::string& layer) {
    const auto name = [&](std::string_view part) { return joined(layer, part); };
    const int64_t inner = inner_extent(name(names_.channel_key));
    return {.norm = norm(name(names_.channel_norm)),
            .shift = vector(name(names_.channel_shift)),
            .key = shaped(name(names_.channel_key), {inner, sizes_.width}),
            .value = shaped(name(names_.channel_value), {sizes_.width, inner})};
  }

  void add_attention(std::vector<Layer>& layers) {
    const int64_t blocks = count_numbered(std::string(kAttentionPrefix));
    if (blocks == 0) return;
    require(std::ssize(layers) % blocks == 0,
            "{} attention blocks cannot be spread evenly over {} layers", blocks, layers.size());
    require(sizes_.width % AttentionBlock::kHeadSize == 0,
            "attention heads of {} channels do not divide the width {}", AttentionBlock::kHeadSize,
            sizes_.width);
    for (int64_t index = 0; index < blocks; ++index) {
      const std::string block = fmt::format("{}{}.", kAttentionPrefix, index);
      layers[(index + 1) * (layers.size() / blocks) - 1].attention = {
          .norm = norm(joined(block, names_.time_norm)),
          .query = square(joined(block, names_.receptance)),
          .key = square(joined(block, names_.key)),
          .value = square(joined(block, names_.value)),
          .output = square(joined(block, names_.output)),
          .channel_mix = channel_mix(block)};
    }
  }

  const TensorFile& file_;
  std::set<std::string> unread_;
  std::string_view root_;
  Naming names_;
  Sizes sizes_;
};

}  // namespace

Checkpoint read_checkpoint(const formats::TensorFile& file) {
  Checkpoint checkpoint;
  formats::reading(file.path.string(), [&] { checkpoint = CheckpointReader(file).read(); });
  return checkpoint;
}

}  // namespace outboard::rwkv
