// copy, get_rows and set_rows. All are exact, conversions included.
#include <cmath>

#include "check/cases/cases.h"

namespace outboard::check {
namespace {

struct Side {
  Type type;
  Shape shape;
  Form form = Form::dense;
};

std::string describe(const Side& side) {
  return fmt::format("{} {}{}", name_of(side.form), name_of(side.type), to_string(side.shape));
}

void add_copy(Cases& cases, const Side& from, const Side& to) {
  cases.push_back({"copy", describe(from) + " to " + describe(to), [=](Scene& scene) {
                     const ValueId x = scene.input(from.type, from.shape, from.form, 50);
                     scene.apply_into(scene.output(to.type, to.shape, to.form), Op::copy, {x});
                   }});
}

void add_copies(Cases& cases) {
  for (const TypeInfo& info : all_types()) {
    const Type type = info.type;
    const Shape shape = dims(whole_blocks(type, 37), 3, 2, 2);
    add_copy(cases, {type, shape}, {type, shape, Form::misaligned});
    add_copy(cases, {type, shape, Form::permuted}, {type, shape, Form::strided});
  }
  for (const Type from : real_types()) {
    for (const Type to : encodable_types()) {
      const int64_t width = whole_blocks(from, 96);
      if (from == to || (is_quantised(from) && is_quantised(to) && to != Type::q8_0)) continue;
      add_copy(cases, {from, dims(width, 3, 2), Form::padded}, {to, dims(width * 2, 3)});
    }
  }
  for (const Form form : kForms) {
    add_copy(cases, {Type::f32, dims(67, 35, 3, 2), form}, {Type::f32, dims(35, 6, 67)});
    add_copy(cases, {Type::f32, dims(64, 40, 3)}, {Type::f16, dims(64, 40, 3), form});
  }
  add_copy(cases, {Type::f32, dims(48, 4), Form::transposed}, {Type::q8_0, dims(64, 3)});
  add_copy(cases, {Type::q4_k, dims(256, 3)}, {Type::f32, dims(48, 16), Form::strided});
  add_copy(cases, {Type::f32, dims(33, 5), Form::padded}, {Type::i32, dims(33, 5)});
  add_copy(cases, {Type::i32, dims(33, 5)}, {Type::f32, dims(33, 5), Form::transposed});
  for (const Shape& shape : {dims(1), dims(32, 0), dims(100003), dims(2, 70000)}) {
    add_copy(cases, {Type::f32, shape}, {Type::f16, shape});
    add_copy(cases, {Type::f32, shape}, {Type::f32, shape});
  }
}

void add_special_copies(Cases& cases) {
  static constexpr std::array<double, 12> kEdges = {0,     -0.0,  0x1p-25,     0x1.8p-24,
                                                    65519, 65520, 1 + 0x1p-11, 1 + 0x3p-8,
                                                    -3e9,  3e9,   -HUGE_VAL,   -2.9};
  for (const Type to : {Type::f16, Type::bf16, Type::i32}) {
    cases.push_back({"copy", fmt::format("edge values to {}", name_of(to)), [=](Scene& scene) {
                       const auto edge = [](int64_t column, int64_t) { return kEdges.at(column); };
                       const Shape shape = dims(kEdges.size());
                       scene.store(Op::copy, {scene.input(Type::f32, shape, Form::dense, edge)}, {},
                                   to);
                     }});
  }
  for (const Type to : encodable_types()) {
    cases.push_back({"copy", fmt::format("zeros to {}", name_of(to)), [=](Scene& scene) {
                       const auto zero = [](int64_t, int64_t) { return 0; };
                       scene.store(Op::copy, {scene.input(Type::f32, dims(64), Form::dense, zero)},
                                   {}, to);
                     }});
  }
  cases.push_back({"copy", "onto itself", [](Scene& scene) {
                     const ValueId x = scene.input(Type::f32, dims(100, 3));
                     scene.apply_into(x, Op::copy, {x});
                   }});
  cases.push_back({"copy", "transposed in place", [](Scene& scene) {
                     const ValueId x = scene.input(Type::f32, dims(70, 70));
                     scene.apply_into(x, Op::copy, {scene.permute(x, {1, 0, 2, 3})});
                   }});
  cases.push_back({"copy", "shifted over itself", [](Scene& scene) {
                     const ValueId all = scene.input(Type::f32, dims(5001));
                     const Layout part = Layout::dense(Type::f32, dims(5000));
                     scene.apply_into(scene.subview(all, 4, part), Op::copy,
                                      {scene.subview(all, 0, part)});
                   }});
  cases.push_back({"copy", "one row with stride zero", [](Scene& scene) {
                     Layout repeated = Layout::dense(Type::f32, dims(40, 6));
                     repeated.strides[1] = 0;
                     const ValueId row = scene.input(Type::f32, dims(40));
                     scene.store(Op::copy, {scene.subview(row, 0, repeated)});
                   }});
}

void add_integer_copies(Cases& cases) {
  static constexpr std::array<double, 16> kEdges = {
      -0.5,  0.5,     1.5,     2.5,     -2.5, 127.5,     -128.6, 254.5,
      255.5, 32767.5, 65534.5, 65535.5, 3e9,  -HUGE_VAL, NAN,    7};
  for (const Type type : {Type::u8, Type::u16, Type::i8, Type::i16, Type::i32}) {
    cases.push_back(
        {"copy", fmt::format("halves and limits to {}", name_of(type)), [=](Scene& scene) {
           const auto edge = [](int64_t column, int64_t) { return kEdges.at(column); };
           const Shape shape = dims(kEdges.size());
           scene.store(Op::copy, {scene.input(Type::f32, shape, Form::dense, edge)}, {}, type);
         }});
    for (const Type other : {Type::f32, Type::f16, Type::bf16, Type::u8, Type::i32}) {
      if (other == type) continue;
      add_copy(cases, {type, dims(64, 5)}, {other, dims(64, 5)});
      add_copy(cases, {other, dims(3, 41), Form::transposed}, {type, dims(3, 41), Form::padded});
    }
  }
}

void add_pads(Cases& cases) {
  const std::array<PadParameters, 3> pads = {
      {{{{{0, 0}, {0, 249}}}}, {{{{3, 1}, {2, 0}, {1, 1}, {0, 2}}}}, {}}};
  for (size_t i = 0; i < pads.size(); ++i) {
    for (const Form form : kForms) {
      for (const Type type : {Type::f32, Type::f16}) {
        cases.push_back({"pad", fmt::format("margins {}, {} {}", i, name_of(form), name_of(type)),
                         [=](Scene& scene) {
                           scene.store(Op::pad, {scene.input(type, dims(33, 7, 3, 2), form)},
                                       Parameters::of(pads[i]), type, form);
                         }});
      }
    }
  }
}

struct RowsCase {
  Side table;
  int64_t count;
  Type rows_type = Type::f32;
  Type id_type = Type::i32;
  Form form = Form::dense;  // Of the rows and the ids.
  bool bad_ids = false;
  bool shared_ids = false;  // One list for all matrices.
};

std::string describe(const RowsCase& rows) {
  return fmt::format("{}, {} {} {} rows by {}{}{}", describe(rows.table), rows.count,
                     name_of(rows.form), name_of(rows.rows_type), name_of(rows.id_type),
                     rows.bad_ids ? " out of range" : "", rows.shared_ids ? " shared" : "");
}

ValueId make_ids(Scene& scene, const RowsCase& rows, bool distinct) {
  const Shape& table = rows.table.shape;
  const Shape shape = rows.shared_ids ? dims(rows.count) : dims(rows.count, table[2], table[3]);
  std::vector<int64_t> ids;
  for (int64_t list = 0; list < shape[1] * shape[2]; ++list) {
    std::vector<int64_t> drawn = scene.random().distinct(distinct ? rows.count : 0, table[1]);
    while (std::ssize(drawn) < rows.count) drawn.push_back(scene.random().below(table[1]));
    ids.insert(ids.end(), drawn.begin(), drawn.end());
  }
  if (rows.bad_ids) {
    ids[0] = -1;
    ids[1] = table[1];
    // Cut to 32 bits, it would name a row.
    ids[2] = rows.id_type == Type::i64 ? (int64_t{1} << 32) + 1 : INT32_MAX;
    scene.expect_index_fault();
  }
  return scene.ids(rows.id_type, shape, ids, rows.form);
}

void add_get_rows(Cases& cases, const RowsCase& rows) {
  cases.push_back({"get_rows", describe(rows), [=](Scene& scene) {
                     const auto& [type, shape, form] = rows.table;
                     const ValueId table = form == Form::dense ? scene.weight(type, shape)
                                                               : scene.input(type, shape, form);
                     scene.store(Op::get_rows, {table, make_ids(scene, rows, false)}, {},
                                 rows.rows_type, rows.form);
                   }});
}

void add_set_rows(Cases& cases, const RowsCase& rows) {
  cases.push_back({"set_rows", describe(rows), [=](Scene& scene) {
                     const auto& [type, shape, form] = rows.table;
                     const Shape given = {shape[0], rows.count, shape[2], shape[3]};
                     const ValueId x = scene.input(rows.rows_type, given, rows.form);
                     const ValueId ids = make_ids(scene, rows, true);
                     scene.apply_into(scene.output(type, shape, form), Op::set_rows, {x, ids});
                   }});
}

void add_rows_cases(Cases& cases, void (*add)(Cases&, const RowsCase&),
                    const std::vector<Type>& types) {
  using enum Type;
  for (const Type type : types) {
    const int64_t width = whole_blocks(type, 288);
    add(cases, {{type, dims(width, 20)}, 1, f32, i64});
    add(cases, {{type, dims(width, 11, 3, 2), Form::padded}, 7, f16, i32, Form::padded});
    add(cases, {{type, dims(width, 9)}, 5, f32, is_float(type) ? i64 : i32, Form::dense, true});
  }
  for (const Form form : kForms) {
    add(cases, {{f16, dims(45, 9, 2, 2), form}, 6, f32, i64});
    add(cases, {{f32, dims(45, 9, 2, 2)}, 6, bf16, i32, form});
  }
  add(cases, {{f16, dims(64, 5)}, 0});
  add(cases, {{f16, dims(4100, 40)}, 33});
  add(cases, {{f16, dims(1, 80000)}, 70000, f32, i64});  // A transposed V cache is set like this.
}

}  // namespace

void add_move_cases(Cases& cases) {
  add_copies(cases);
  add_special_copies(cases);
  add_integer_copies(cases);
  add_pads(cases);
  add_rows_cases(cases, add_get_rows, real_types());
  add_rows_cases(cases, add_set_rows, encodable_types());
  add_get_rows(cases, {{Type::i32, dims(19, 7, 2)}, 9, Type::i32});
  add_get_rows(cases, {{Type::i32, dims(19, 7)}, 4, Type::i32, Type::i32, Form::dense, true});
  add_set_rows(cases, {.table = {Type::f16, dims(64, 9, 3, 2)}, .count = 4, .shared_ids = true});
}

}  // namespace outboard::check
