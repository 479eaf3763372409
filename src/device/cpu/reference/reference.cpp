#include "device/cpu/reference/reference.h"

#include "device/cpu/reference/kernels.h"

namespace outboard::cpu::reference {

bool run(const Call& call) {
  switch (call.op) {
    case Op::get_rows: return get_rows(call);
    case Op::set_rows: return set_rows(call);
    case Op::copy: copy(call); break;
    case Op::pad: pad(call); break;
    case Op::rms_norm:
    case Op::layer_norm: norm(call); break;
    case Op::softmax: softmax(call); break;
    case Op::rope: rope(call); break;
    case Op::matmul: matmul(call); break;
    case Op::attention: attention(call); break;
    default: elementwise(call);
  }
  return true;
}

}  // namespace outboard::cpu::reference
