#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>

#include "check/cases/cases.h"

namespace outboard::check {
namespace {

struct Attention {
  int64_t key_size = 128;
  int64_t value_size = key_size;
  int64_t kv_heads = 2;
  int64_t group = 4;  // Query heads for each KV head.
  int64_t tokens = 1;
  int64_t cells = 256;
  int64_t streams = 1;
  Mask mask = Mask::causal;
  Type mask_type = Type::f16;
  Type key_type = Type::f16;
  Type value_type = key_type;
  float max_bias = 0;
  float soft_cap = 0;
  bool sinks = false;
  float sharpness = 4;  // The size of the queries.
  Type query_type = Type::f32;
  bool shared_kv = false;  // One stream of K and V serves all.
  int64_t mask_heads = 1;
  bool latent = false;  // The values are the first columns of the keys.
  /// Of all tensors. Left out, each lies as llama.cpp has it.
  std::optional<Form> form;
};

std::string describe(const Attention& a) {
  std::string name = fmt::format("d={} heads={}x{} tokens={} cells={} {}", a.key_size, a.kv_heads,
                                 a.group, a.tokens, a.cells, name_of(a.mask));
  const auto note = [&](bool unusual, std::string_view what, const auto& value) {
    if (unusual) name += fmt::format(" {}={}", what, value);
  };
  note(a.value_size != a.key_size, "e", a.value_size);
  note(a.streams != 1, a.shared_kv ? "sharing_streams" : "streams", a.streams);
  note(a.mask_type != Type::f16, "mask", name_of(a.mask_type));
  note(a.mask_heads != 1, "mask_heads", a.mask_heads);
  note(a.query_type != Type::f32, "q", name_of(a.query_type));
  note(a.key_type != Type::f16, "k", name_of(a.key_type));
  note(a.value_type != Type::f16, "v", name_of(a.value_type));
  note(a.max_bias != 0, "alibi", a.max_bias);
  note(a.soft_cap != 0, "cap", a.soft_cap);
  note(a.latent, "latent", "yes");
  note(a.sinks, "sinks", "yes");
  note(a.sharpness != 4, "sharpness", a.sharpness);
  note(a.form.has_value(), "form", name_of(a.form.value_or(Form::dense)));
  return name;
}

void build(Scene& scene, const Attention& a) {
  const int64_t heads = a.kv_heads * a.group;
  const int64_t kv_streams = a.shared_kv ? 1 : a.streams;
  const Form kv_form = a.form.value_or(Form::cache);
  const Form plain = a.form.value_or(Form::dense);
  const ValueId q = scene.input(a.query_type, {a.key_size, a.tokens, heads, a.streams},
                                a.form.value_or(Form::permuted), a.sharpness);
  const ValueId k = scene.input(a.key_type, {a.key_size, a.cells, a.kv_heads, kv_streams}, kv_form);
  Layout front_of_k = scene.layout(k);
  front_of_k.shape[0] = a.value_size;
  const ValueId v = a.latent ? scene.subview(k, 0, front_of_k)
                             : scene.input(a.value_type, front_of_k.shape, kv_form);
  const ValueId mask =
      make_mask(scene, a.mask, a.mask_type, {a.cells, a.tokens, a.mask_heads, kv_streams}, plain);
  const ValueId sinks = a.sinks ? scene.input(Type::f32, dims(heads), Form::dense, 8) : kNoValue;
  const SoftmaxParameters softmax{1 / std::sqrt(static_cast<float>(a.key_size)), a.max_bias,
                                  a.soft_cap};
  scene.store(Op::attention, {q, k, v, mask, sinks}, Parameters::of(softmax), Type::f32, plain);
  // An error in a score is multiplied by the score's size.
  scene.allow(tolerance::of_product(a.key_type) * std::max(1.0F, a.sharpness / 4));
  scene.allow(tolerance::of_product(a.value_type));
}

void add(Cases& cases, std::string_view group, const Attention& a) {
  cases.push_back(
      {fmt::format("attention_{}", group), describe(a), [=](Scene& scene) { build(scene, a); }});
}

void add_sizes(Cases& cases, int64_t size) {
  const std::string group = fmt::format("d{}", size);
  int turn = 0;
  for (const int64_t sharers : {1, 3, 4, 7, 8, 32}) {
    for (const int64_t tokens : {1, 2, 5, 70, 200}) {
      if (sharers == 32 && tokens == 200) continue;
      const int64_t cells = std::array{256, 211, 512, 333}[++turn % (tokens < 70 ? 4 : 2)];
      add(cases, group,
          {.key_size = size,
           .kv_heads = sharers * tokens > 500 ? 1 : 2,
           .group = sharers,
           .tokens = tokens,
           .cells = cells});
    }
  }
  for (const int64_t cells : {1, 2, 15, 16, 17, 63, 65, 129, 1000, 4096, 5000}) {
    add(cases, group, {.key_size = size, .cells = cells});
    add(cases, group,
        {.key_size = size,
         .kv_heads = 1,
         .group = 3,
         .tokens = 21,
         .cells = cells,
         .mask = Mask::sparse});
  }
}

void add_features(Cases& cases, const Attention& base) {
  const auto vary = [&](std::string_view group, const auto& change) {
    Attention changed = base;
    change(changed);
    add(cases, group, changed);
  };
  for (const Mask mask : {Mask::none, Mask::sparse, Mask::dead_rows, Mask::window}) {
    vary("masks", [&](Attention& a) { a.mask = mask; });
    vary("scores", [&](Attention& a) { a.mask = mask, a.sinks = true; });
  }
  vary("masks", [](Attention& a) { a.mask = Mask::sparse, a.mask_type = Type::f32; });
  vary("masks", [](Attention& a) { a.mask = Mask::sparse, a.mask_heads = 3; });
  vary("masks", [](Attention& a) { a.streams = 3; });
  vary("masks", [](Attention& a) { a.streams = 2, a.shared_kv = true; });
  vary("scores", [](Attention& a) { a.mask = Mask::distance, a.max_bias = 8; });
  vary("scores", [](Attention& a) { a.soft_cap = 2; });
  vary("scores", [](Attention& a) { a.sharpness = 100; });
}

// Heads that are padded, or cut into slices, and caches that are decoded on the way.
void add_models(Cases& cases, std::string_view group, const Attention& base) {
  for (const auto& [tokens, cells, mask] : {std::tuple{1, 300, Mask::causal},
                                            {1, 2100, Mask::sparse},
                                            {3, 1000, Mask::window},
                                            {41, 141, Mask::causal}}) {
    Attention a = base;
    a.tokens = tokens, a.cells = cells, a.mask = mask;
    add(cases, group, a);
  }
}

void add_wide_heads(Cases& cases) {
  for (const int64_t size : {40, 72, 96, 112, 256, 512})
    add_models(cases, "models", {.key_size = size, .group = 2});
  add_models(cases, "models", {.key_size = 192, .value_size = 128, .group = 1});
  add_models(cases, "models", {.key_size = 128, .value_size = 264, .group = 1});
  for (const Type type : {Type::f16, Type::q8_0}) {
    add_models(cases, "latent",
               {.key_size = 576,
                .value_size = 512,
                .kv_heads = 1,
                .group = type == Type::f16 ? 16 : 6,
                .key_type = type,
                .latent = true});
  }
  add(cases, "latent",
      {.key_size = 576,
       .value_size = 512,
       .kv_heads = 1,
       .group = 128,
       .cells = 200,
       .latent = true});
}

void add_decoded_caches(Cases& cases) {
  for (const Type type : {Type::q8_0, Type::q4_0, Type::bf16}) {
    for (const int64_t size : {64, 96, 128, 256})
      add_models(cases, "caches", {.key_size = size, .group = 2, .key_type = type});
  }
  // So many blocks that none is split, and each has more tiles than flags for them.
  add(cases, "caches",
      {.key_size = 32,
       .kv_heads = 1,
       .group = 1,
       .cells = 16500,
       .streams = 70,
       .mask = Mask::sparse,
       .key_type = Type::q8_0,
       .shared_kv = true});
}

}  // namespace

void add_attention_cases(Cases& cases) {
  add_sizes(cases, 64);
  add_sizes(cases, 128);
  add_features(cases, {.key_size = 128, .group = 3, .tokens = 1, .cells = 1100});
  add_features(cases, {.key_size = 64, .group = 3, .tokens = 5, .cells = 700});
  add_features(cases, {.key_size = 128, .group = 3, .tokens = 70, .cells = 150});
  add_features(cases, {.key_size = 80, .group = 3, .tokens = 4, .cells = 90});
  add_features(cases, {.key_size = 256, .group = 3, .tokens = 1, .cells = 700});
  add_features(cases, {.key_size = 256, .kv_heads = 1, .group = 3, .tokens = 25, .cells = 150});
  add_features(cases, {.key_size = 64, .group = 3, .cells = 700, .key_type = Type::q8_0});
  add_wide_heads(cases);
  add_decoded_caches(cases);
  for (const int64_t tokens : {1, 19}) {
    for (const auto& [key, value] : {std::pair{32, 32},
                                     {80, 80},
                                     {256, 256},
                                     {192, 128},
                                     {64, 128},
                                     {128, 64},
                                     {576, 512},
                                     {1024, 1024},
                                     {37, 21}}) {
      add(cases, "other_sizes",
          {.key_size = key, .value_size = value, .group = 2, .tokens = tokens, .cells = 75});
    }
    for (const Type type : real_types()) {
      add(cases, "types",
          {.key_size = whole_blocks(type, 128), .tokens = tokens, .cells = 75, .key_type = type});
    }
    add(cases, "types", {.tokens = tokens, .key_type = Type::q8_0, .value_type = Type::q4_0});
    add(cases, "types", {.tokens = tokens, .key_type = Type::f16, .value_type = Type::q8_0});
    add(cases, "types", {.tokens = tokens, .mask_type = Type::bf16, .query_type = Type::f16});
    for (const Form form : kForms) {
      add(cases, "forms", {.key_size = 64, .tokens = tokens, .cells = 48, .form = form});
    }
  }
  add(cases, "forms", {.tokens = 0});
}

}  // namespace outboard::check
