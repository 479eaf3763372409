// From the recipes behind some cells to a graph, and its run.
#include <algorithm>
#include <unordered_map>

#include "api/arrays/queue.h"

namespace outboard::arrays {
namespace {

constexpr size_t kBatchNodes = Store::kConstantsPerGraph / kMaxOperands;

// The pending cells that go into one graph.
class Batch {
 public:
  explicit Batch(Turn& turn) : turn_(turn) {}

  /// Adds a cell and all that it needs, or as much of that as fits, which makes it return false.
  bool add_target(const std::shared_ptr<Cell>& cell) {
    if (!cell->recipe) return true;
    Member* member = add(cell);
    if (member != nullptr) member->is_stored = true;
    return member != nullptr;
  }

  void run(bool is_complete) {
    if (order_.empty()) return;
    count_readers();
    turn_.store().begin_graph();
    for (Member* member : order_) {
      place(*member, is_complete);
      for (const Piece& piece : member->cell->recipe->pieces) add_node(*member, piece);
    }
    turn_.store().run(graph_);

    std::vector<std::unique_ptr<Recipe>> done;  // They keep the other members alive.
    done.reserve(order_.size());
    for (Member* member : order_) {
      member->cell->was_computed = true;
      if (!member->is_stored) continue;
      turn_.settle(*member->cell, std::move(member->lease));
      done.push_back(std::move(member->cell->recipe));
    }
  }

 private:
  struct Member {
    Cell* cell;
    long references;
    int readers = 0;
    bool all_readers_take_wide = true;
    bool is_cheap_to_repeat = false;
    bool is_stored = false;
    bool is_widened = false;
    std::unique_ptr<Lease> lease;
    Value start;
  };

  // The first input comes last, next to its reader, where a chain can take it in.
  Member* add(const std::shared_ptr<Cell>& cell) {
    if (Member* known = find(cell.get())) return known;
    for (int i = kMaxOperands - 1; i >= 0; --i) {
      const std::shared_ptr<Cell>& input = cell->recipe->inputs[i];
      const bool is_pending = input && input->recipe && !input->scalar;
      if (is_pending && add(input) == nullptr) return nullptr;
    }
    if (nodes_ >= kBatchNodes) return nullptr;
    nodes_ += cell->recipe->pieces.size();
    order_.push_back(&(members_[cell.get()] = {cell.get(), cell.use_count()}));
    return order_.back();
  }

  Member* find(const Cell* cell) {
    const auto found = members_.find(cell);
    return found != members_.end() ? &found->second : nullptr;
  }

  void count_readers() {
    for (Member* member : order_) {
      const Recipe& recipe = *member->cell->recipe;
      member->is_cheap_to_repeat = op_info(recipe.op).elementwise() && !member->cell->was_computed;
      for (const std::shared_ptr<Cell>& input : recipe.inputs) {
        // Memory that others can write may not hold the same later.
        if (input && input->lease && input->lease->shared()) member->is_cheap_to_repeat = false;
        Member* source = input ? find(input.get()) : nullptr;
        if (source == nullptr) continue;
        ++source->readers;
        source->all_readers_take_wide &= op_info(recipe.op).elementwise() && recipe.widening.takes;
        member->is_cheap_to_repeat &= source->is_cheap_to_repeat;
      }
    }
  }

  // A result that the caller still holds is stored, lest it be computed again and again. Once, a
  // link of an elementwise chain is let off: giving it a name should not break up the kernel.
  void place(Member& member, bool is_complete) {
    const Cell& cell = *member.cell;
    const bool is_link = member.readers == 1 && member.all_readers_take_wide;
    const bool is_held = member.references > member.readers;
    member.is_stored |= is_held && !(is_complete && is_link && member.is_cheap_to_repeat);
    if (member.is_stored) {
      member.lease = turn_.store().allocate(cell.bytes);
      member.start = start_of(member.lease->region());
      return;
    }
    member.is_widened = is_link && cell.recipe->widening.gives && cell.type != Type::f32;
    member.start = {Storage::temporary, static_cast<uint32_t>(graph_.temporaries.size())};
    graph_.temporaries.push_back(cell.bytes * (member.is_widened ? 2 : 1));
  }

  static Value start_of(Region region) { return {Storage::buffer, region.buffer, region.offset}; }

  ValueId add_view(Value start, View view, bool is_widened) {
    if (is_widened) {
      view.layout.type = Type::f32;
      view.offset *= 2;
      for (int64_t& stride : view.layout.strides) stride *= 2;
    }
    start.offset += view.offset;
    start.layout = view.layout;
    return graph_.add_value(start);
  }

  ValueId add_input(const Cell& cell, const View& view) {
    if (cell.scalar) return add_view(start_of(turn_.store().constant(*cell.scalar)), view, false);
    if (const Member* member = find(&cell))
      return add_view(member->start, view, member->is_widened);
    return add_view(start_of(turn_.region_of(cell)), view, false);
  }

  void add_node(const Member& member, const Piece& piece) {
    const Recipe& recipe = *member.cell->recipe;
    Node node{.op = recipe.op, .parameters = recipe.parameters};
    for (int i = 0; i < kMaxOperands; ++i) {
      if (recipe.inputs[i]) node.inputs[i] = add_input(*recipe.inputs[i], piece.inputs[i]);
    }
    node.output = add_view(member.start, piece.output, member.is_widened);
    graph_.nodes.push_back(node);
  }

  Turn& turn_;
  std::unordered_map<const Cell*, Member> members_;
  std::vector<Member*> order_;
  size_t nodes_ = 0;
  Graph graph_;
};

}  // namespace

void Turn::evaluate(std::span<const std::shared_ptr<Cell>> targets) {
  for (bool is_complete = false; !is_complete;) {
    Batch batch(*this);
    is_complete =
        std::ranges::all_of(targets, [&](const auto& cell) { return batch.add_target(cell); });
    batch.run(is_complete);
    if (!is_complete) store_.collect();
  }
}

}  // namespace outboard::arrays
