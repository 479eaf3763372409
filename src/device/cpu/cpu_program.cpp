#include "device/cpu/cpu_program.h"

#include <utility>

#include "device/cpu/reference/reference.h"

namespace outboard::cpu {
namespace {

class CpuProgram final : public Program {
 public:
  CpuProgram(std::vector<BoundStep> steps, StreamContext& context)
      : steps_(std::move(steps)), context_(context) {}

  uint64_t work_bytes() const override { return 0; }

  void run(std::byte* /*work*/) override {
    for (const BoundStep& step : steps_) {
      if (!reference::run(step.branches[0][0])) context_.index_fault = true;
    }
  }

 private:
  std::vector<BoundStep> steps_;
  StreamContext& context_;
};

}  // namespace

std::unique_ptr<Program> compile_program(std::vector<BoundStep> steps, StreamContext& context) {
  return std::make_unique<CpuProgram>(std::move(steps), context);
}

}  // namespace outboard::cpu
