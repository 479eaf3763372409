// Products with packed weights. The input is quantised once, for all the products of the step.
#include <vector>

#include "device/cpu/kernels/kernel.h"
#include "device/cpu/kernels/product_shape.h"
#include "device/cpu/kernels/quantised_inputs.h"
#include "device/cpu/kernels/work_layout.h"
#include "device/cpu/packing.h"

namespace outboard::cpu {
namespace {

using simd::Group;
using simd::kGroupElements;

// A batch of inputs stays in the second-level cache while the weights pass by.
constexpr int64_t kMostBatchInputs = 128;

// Tasks are long enough for prefetching to pay, and many enough to end at about the same time.
int64_t panels_per_task(const Layout& weights, int64_t width, int64_t inputs) {
  constexpr int64_t kLeastWeights = 1 << 16;
  constexpr int64_t kEnoughTasks = 256;
  const int64_t panel = weights.columns() * width;
  const int64_t share = inputs <= kMostSingleInputs ? weights.elements() / kEnoughTasks : 0;
  return divide_up(std::max(kLeastWeights, share), panel);
}

class PackedMatmul final : public Kernel {
 public:
  PackedMatmul(const Machine& machine, const BoundStep& step)
      : machine_(machine),
        x_(step.branches[0][0].inputs[1]),
        x_access_(machine, x_),
        shape_(step.branches[0][0].inputs[0], x_),
        width_(machine.simd->panel_width),
        groups_(shape_.depth / kGroupElements),
        tile_(shape_.inputs <= kMostSingleInputs ? 1 : machine.simd->quantised.tile_rows),
        padded_inputs_(round_up(shape_.inputs, tile_)),
        batch_(even_part(shape_.inputs, kMostBatchInputs, tile_)),
        task_panels_(panels_per_task(step.branches[0][0].inputs[0], width_, shape_.inputs)) {
    for (const auto& branch : step.branches) add_product(branch[0]);
    if (step.join) {
      gate_ = &*step.join;
      tasks_ = products_[0].end_task;
    }
    quantised_ = layout_.add<Group>(checked_multiply(shape_.matrices * padded_inputs_, groups_));
    sums_ = layout_.add<float>(2 * batch_ * width_, machine.pool->threads());
  }

  uint64_t work_bytes() const override { return layout_.bytes(); }

  bool run(std::byte* work) const override {
    Group* quantised = quantised_.in(work);
    // Whole tiles, or threads would write to the same cache lines.
    for_each_item(machine_, shape_.matrices * padded_inputs_ / tile_, shape_.depth * tile_,
                  [&](int64_t tile, int /*thread*/) {
                    for (int64_t i = 0; i < tile_; ++i) {
                      quantise(tile * tile_ + i, quantised + tile * tile_ * groups_ + i);
                    }
                  });
    const int64_t batches = divide_up(shape_.inputs, batch_);
    machine_.pool->for_each(shape_.matrices * batches * tasks_, [&](int64_t index, int thread) {
      const int64_t matrix = index / tasks_ / batches;
      const int64_t first = index / tasks_ % batches * batch_;
      const Batch batch{matrix, first, std::min(batch_, shape_.inputs - first),
                        quantised + (matrix * padded_inputs_ + first) * groups_};
      run_task(batch, index % tasks_, sums_.in(work, thread));
    });
    return true;
  }

 private:
  struct Product {
    const Call* call;
    simd::PanelRoutines routines;
    int64_t blocks;
    int64_t panel_bytes;
    int64_t panels;
    int64_t first_task;
    int64_t end_task;
  };

  // Neighbouring inputs of one matrix.
  struct Batch {
    int64_t matrix;
    int64_t first;
    int64_t count;
    const Group* quantised;
  };

  void add_product(const Call& call) {
    const Tensor& weights = call.inputs[0];
    const int64_t panels = divide_up(weights.shape[1], width_);
    const int64_t first_task = tasks_;
    tasks_ += divide_up(panels, task_panels_);
    products_.push_back({&call, machine_.simd->quantised.for_type(weights.type),
                         shape_.depth / type_info(weights.type).block_elements,
                         panel_bytes(machine_, weights), panels, first_task, tasks_});
  }

  void quantise(int64_t index, Group* to) const {
    const int64_t input = index % padded_inputs_;
    if (input >= shape_.inputs) {
      for (int64_t group = 0; group < groups_; ++group) to[group * tile_] = {};
      return;
    }
    quantise_row(machine_, x_access_, shape_.row(x_, index / padded_inputs_, input), shape_.depth,
                 to, tile_);
  }

  void run_task(const Batch& batch, int64_t task, float* sums) const {
    const Product* product = products_.data();
    while (task >= product->end_task) ++product;
    const int64_t first = (task - product->first_task) * task_panels_;
    const int64_t end = std::min(product->panels, first + task_panels_);
    for (int64_t panel = first; panel < end; ++panel) {
      multiply(*product, batch, panel, sums);
      if (gate_ == nullptr) {
        store_sums(sums, batch, panel, product->call->output);
        continue;
      }
      float* others = sums + batch_ * width_;
      multiply(products_[1], batch, panel, others);
      float* gate = gate_->chained_input == 0 ? sums : others;
      const simd::RowRoutines& rows = machine_.simd->rows;
      rows.apply(gate_->parameters.as<FunctionParameters>().function, gate, batch.count * width_,
                 gate);
      rows.combine(Op::multiply, sums, others, batch.count * width_, sums);
      store_sums(sums, batch, panel, gate_->output);
    }
  }

  void multiply(const Product& product, const Batch& batch, int64_t panel, float* sums) const {
    const std::byte* weights = product.call->inputs[0].data +
                               (batch.matrix * product.panels + panel) * product.panel_bytes;
    if (tile_ > 1) {
      product.routines.multiply_tiles(weights, product.blocks, batch.quantised,
                                      divide_up(batch.count, tile_), sums);
      return;
    }
    for (int64_t i = 0; i < batch.count; ++i) {
      product.routines.multiply_row(weights, product.blocks, batch.quantised + i * groups_,
                                    sums + i * width_);
    }
  }

  void store_sums(const float* sums, const Batch& batch, int64_t panel,
                  const Tensor& result) const {
    const RowAccess access(machine_, result);
    const Piece piece{panel * width_, std::min(width_, result.columns() - panel * width_)};
    for (int64_t i = 0; i < batch.count; ++i) {
      access.write(sums + i * width_, shape_.row(result, batch.matrix, batch.first + i), piece);
    }
  }

  Machine machine_;
  const Tensor& x_;
  RowAccess x_access_;
  ProductShape shape_;
  int64_t width_;
  int64_t groups_;
  int64_t tile_;
  int64_t padded_inputs_;
  int64_t batch_;
  int64_t task_panels_;
  int64_t tasks_ = 0;  // For each batch.
  std::vector<Product> products_;
  const Call* gate_ = nullptr;  // Joins two products, which are then not stored.
  WorkLayout layout_;
  WorkArray<Group> quantised_;
  WorkArray<float> sums_;
};

}  // namespace

std::unique_ptr<Kernel> make_packed_matmul(const Machine& machine, const BoundStep& step) {
  return std::make_unique<PackedMatmul>(machine, step);
}

}  // namespace outboard::cpu
