#include "graph/validate.h"

#include "graph/builder.h"
#include "support/expect.h"

namespace outboard::check {
namespace {

const Layout kMatrix = Layout::dense(Type::f32, {8, 4, 1, 1});

// Value 0 is copied through the temporary 2 to value 1, which ends where the buffer does.
Graph valid_graph() {
  GraphBuilder builder;
  const ValueId from = builder.view(1, 0, kMatrix);
  const ValueId to = builder.view(1, 128, kMatrix);
  builder.apply_into(to, Op::copy, {builder.apply(Op::copy, {from})});
  return builder.finish();
}

uint64_t buffer_size(BufferId id) {
  require(id == 1, "no buffer {}", id);
  return 256;
}

TEST(Validate, NamesTheValueOrNodeThatIsWrong) {
  ASSERT_NO_THROW(validate(valid_graph(), buffer_size));
  const std::vector<std::pair<std::string_view, void (*)(Graph&)>> wrong = {
      {"value 1: the view spans bytes 132 to 260, outside its buffer of 256 bytes",
       [](Graph& g) { g.values[1].offset += 4; }},
      {"outside its temporary of 127 bytes", [](Graph& g) { g.temporaries[0] = 127; }},
      {"overflows", [](Graph& g) { g.values[0].offset = UINT64_MAX - 3; }},
      {"overflows",
       [](Graph& g) { g.values[0].layout = {Type::f32, {1 << 30, 1, 1, 1}, {1LL << 44}}; }},
      {"overflows", [](Graph& g) { g.values[0].layout.shape = {0, 1 << 30, 1 << 30, 1 << 30}; }},
      {"rows are too many", [](Graph& g) { g.values[0].layout.shape = {0, 1 << 30, 2, 1}; }},
      {"offset 2 is misaligned for f32", [](Graph& g) { g.values[0].offset = 2; }},
      {"an extent of -1", [](Graph& g) { g.values[0].layout.shape[2] = -1; }},
      {"an extent of 2147483647", [](Graph& g) { g.values[0].layout.shape[0] = INT32_MAX; }},
      {"a stride of -4", [](Graph& g) { g.values[0].layout.strides[0] = -4; }},
      {"a stride of 34", [](Graph& g) { g.values[0].layout.strides[1] = 34; }},
      {"unknown element type 9", [](Graph& g) { g.values[0].layout.type = Type{9}; }},
      {"whole blocks of 32", [](Graph& g) { g.values[0].layout.type = Type::q8_0; }},
      {"more elements than its storage",
       [](Graph& g) { g.values[0].layout = {Type::f32, {65, 1, 1, 1}}; }},
      {"value 0: no buffer 7", [](Graph& g) { g.values[0].handle = 7; }},
      {"value 2: no temporary 1", [](Graph& g) { g.values[2].handle = 1; }},
      {"unknown storage 2", [](Graph& g) { g.values[0].storage = Storage::packed_weight; }},
      {"is too large", [](Graph& g) { g.temporaries[0] = kMaxStorageBytes + 1; }},
      {"node 1 (?): unknown operation 0", [](Graph& g) { g.nodes[1].op = Op{}; }},
      {"node 0 (copy): no value 3", [](Graph& g) { g.nodes[0].inputs[0] = 3; }},
      {"for the result", [](Graph& g) { g.nodes[0].output = kNoValue; }},
      {"temporary 0 is read before it is written", [](Graph& g) { g.nodes[0].inputs[0] = 2; }},
      {"node 1 (copy): the result's elements overlap",
       [](Graph& g) { g.values[1].layout.strides[1] = 28; }},
      {"at most 65536 nodes", [](Graph& g) { g.nodes.resize(kMaxNodes + 1); }},
      {"as many temporaries", [](Graph& g) { g.temporaries.resize(kMaxValues + 1); }},
  };
  for (const auto& [words, spoil] : wrong) {
    Graph graph = valid_graph();
    spoil(graph);
    EXPECT_TRUE(refuses([&] { validate(graph, buffer_size); }, words)) << words;
  }
}

TEST(Views, OverlapByByteRangeWithinOneStorage) {
  const Value first{Storage::buffer, 1, 0, kMatrix};
  EXPECT_TRUE(overlaps(first, {Storage::buffer, 1, 124, kMatrix}));
  EXPECT_FALSE(overlaps(first, {Storage::buffer, 1, 128, kMatrix}));
  EXPECT_FALSE(overlaps(first, {Storage::temporary, 1, 0, kMatrix}));
  EXPECT_FALSE(overlaps(first, {Storage::buffer, 1, 4, Layout::dense(Type::f32, {0, 1, 1, 1})}));
}

TEST(GraphBuilder, ReshapesKeepTheElementsAndPermutationsDoNot) {
  GraphBuilder builder;
  const ValueId x = builder.view(1, 0, kMatrix);
  const ValueId flat = builder.reshape(x, {32, 1, 1, 1});
  const ValueId turned = builder.permute(x, {1, 0, 2, 3});
  EXPECT_TRUE(refuses([&] { builder.reshape(turned, {32, 1, 1, 1}); }, "cannot reshape"));
  EXPECT_TRUE(refuses([&] { builder.permute(x, {0, 0, 1, 2}); }, "once each"));
  EXPECT_TRUE(refuses([&] { builder.apply(Op::add, {x, 9}); }, "no value 9"));
  EXPECT_TRUE(refuses([&] { builder.apply_into(flat, Op::add, {x, x}); }, "has shape"));
  const Graph graph = builder.finish();
  EXPECT_TRUE(graph.nodes.empty());
  EXPECT_TRUE(same_elements(graph.values[x], graph.values[flat]));
  EXPECT_FALSE(same_elements(graph.values[x], graph.values[turned]));
}

}  // namespace
}  // namespace outboard::check
