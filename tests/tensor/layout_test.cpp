#include "tensor/layout.h"

#include <rapidcheck.h>

#include <algorithm>

#include "support/expect.h"
#include "tensor/convert.h"

namespace outboard::check {
namespace {

TEST(Type, IsFoundByNameOrRefused) {
  for (const TypeInfo& info : all_types()) EXPECT_EQ(find_type(info.name), info.type);
  EXPECT_EQ(find_type("q4_K"), Type::q4_k);
  EXPECT_EQ(find_type("q4"), std::nullopt);
  EXPECT_TRUE(refuses([] { type_info(Type{200}); }, "unknown element type 200"));
  EXPECT_TRUE(refuses([] { encode_row(Type::q6_k, {}, nullptr); }, "cannot be stored as q6_k"));
  EXPECT_TRUE(refuses([] { decode_row(Type::i8, nullptr, {}); }, "i8 cannot be read as floats"));
}

TEST(Layout, CountsBlocksAlongARow) {
  const Layout layout = Layout::dense(Type::q4_k, {512, 3, 2, 1});
  EXPECT_EQ(layout.strides, (Shape{144, 288, 864, 1728}));
  EXPECT_EQ(layout.span_bytes(), 1728);
  EXPECT_EQ(to_string(layout), "q4_k[512, 3, 2]");
  EXPECT_EQ(Layout::dense(Type::f32, {5, 1, 0, 1}).span_bytes(), 0);
}

TEST(Layout, RefusesSizesThatOverflow) {
  EXPECT_TRUE(refuses([] { Layout::dense(Type::f32, {1LL << 31, 1LL << 31, 1, 1}); }, "overflows"));
  const Layout wide{Type::f32, {3, 1, 1, 1}, {INT64_MAX / 2}};
  EXPECT_TRUE(refuses([&] { wide.span_bytes(); }, "overflows"));
}

TEST(Layout, SpanAndDensityAgreeWithAWalkOverItsElements) {
  EXPECT_TRUE(rc::check([] {
    const auto extent = [] { return *rc::gen::element<int64_t>(1, 2, 3); };
    Layout layout = Layout::dense(Type::f16, {extent(), extent(), extent(), extent()});
    for (int64_t& stride : layout.strides) stride += *rc::gen::element(0, 0, 0, -2, 2, 10);
    int64_t end = 0;
    bool in_order = true;
    for (int64_t i = 0; i < layout.elements(); ++i) {
      const int64_t offset =
          layout.row_offset(i / layout.columns()) + i % layout.columns() * layout.strides[0];
      end = std::max(end, offset + 2);
      in_order = in_order && offset == 2 * i;
    }
    RC_ASSERT(layout.span_bytes() == end);
    RC_ASSERT(layout.is_dense() == in_order);
  }));
}

}  // namespace
}  // namespace outboard::check
