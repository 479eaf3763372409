// outboard._core: the C API, call for call. All that is Python's own lives in the package.
#include <outboard/array.h>

#include "calls.h"
#include "models.h"

namespace outboard::python {
namespace {

using Dims = std::vector<int64_t>;
using HostTensor = nb::ndarray<nb::ro, nb::device::cpu>;

class Handle {
 public:
  explicit Handle(outboard_array given) : array(given) {}
  Handle(Handle&& other) noexcept : array(std::exchange(other.array, {})) {}
  ~Handle() {
    if (array.id == 0) return;
    outboard_array_free(array);
    drop_ended_loans();
  }

  outboard_array array;
};

template <typename Function, typename... Arguments>
Handle make(Function function, Arguments... arguments) {
  return Handle(get<outboard_array>(function, arguments...));
}

outboard_array or_null(const Handle* handle) {
  return handle != nullptr ? handle->array : outboard_array{};
}
int32_t rank_of(const Dims& dims) { return static_cast<int32_t>(dims.size()); }

using Code = nb::dlpack::dtype_code;
struct TypeCode {
  outboard_type type;
  Code code;
  uint8_t bits;
};
constexpr TypeCode kTypeCodes[] = {
    {OUTBOARD_FLOAT32, Code::Float, 32},   {OUTBOARD_FLOAT16, Code::Float, 16},
    {OUTBOARD_BFLOAT16, Code::Bfloat, 16}, {OUTBOARD_INT8, Code::Int, 8},
    {OUTBOARD_INT16, Code::Int, 16},       {OUTBOARD_INT32, Code::Int, 32},
    {OUTBOARD_UINT8, Code::UInt, 8},       {OUTBOARD_UINT16, Code::UInt, 16},
    {OUTBOARD_UINT8, Code::Bool, 8}};

nb::dlpack::dtype dtype_of(const TypeCode& entry) {
  return {static_cast<uint8_t>(entry.code), entry.bits, 1};
}

template <typename Source>
outboard_layout layout_of(const Source& tensor) {
  for (const TypeCode& entry : kTypeCodes) {
    if (dtype_of(entry) != tensor.dtype()) continue;
    return {entry.type, static_cast<int32_t>(tensor.ndim()), tensor.shape_ptr(),
            tensor.stride_ptr()};
  }
  raise_status(OUTBOARD_UNSUPPORTED,
               "a tensor must hold floats or integers of at most 32 bits: convert it first");
}

template <typename Exporter>
Exporter exporter(nb::handle owner, uintptr_t address, outboard_type type,
                  const std::vector<size_t>& shape, const Dims& strides, int device_type,
                  int device_id) {
  for (const TypeCode& entry : kTypeCodes) {
    if (entry.type != type || shape.size() != strides.size()) continue;
    return Exporter(reinterpret_cast<void*>(address), shape.size(), shape.data(), owner,
                    strides.data(), dtype_of(entry), device_type, device_id);
  }
  raise_status(OUTBOARD_UNSUPPORTED, "DLPack has no such type or layout");
}

nb::tuple properties_tuple(const outboard_device_properties& device) {
  return nb::make_tuple(nb::bytes(device.name), nb::bytes(device.description), device.kind,
                        device.ordinal, device.memory_bytes, device.is_remote != 0);
}

void bind_devices(nb::module_& module) {
  using Properties = outboard_device_properties;
  module.def("version", outboard_version);
  module.def("device_count", [] { return get<int32_t>(outboard_device_count); });
  module.def("device_describe", [](int32_t index) {
    return properties_tuple(get<Properties>(outboard_device_describe, index));
  });
  module.def("device_open", [](const Text& name, bool high_priority) {
    const outboard_device_options options{
        sizeof options, high_priority ? OUTBOARD_PRIORITY_HIGH : OUTBOARD_PRIORITY_NORMAL};
    return get<outboard_device>(outboard_device_open, c_text(name), &options).id;
  });
  module.def("device_close", [](uint64_t id) { call(outboard_device_close, outboard_device{id}); });
  module.def("device_properties", [](uint64_t id) {
    return properties_tuple(get<Properties>(outboard_device_get_properties, outboard_device{id}));
  });
  module.def("device_synchronize",
             [](uint64_t id) { call(outboard_device_synchronize, outboard_device{id}); });
  module.def("device_trim", [](uint64_t id) { call(outboard_device_trim, outboard_device{id}); });
  module.def("device_memory", [](uint64_t id) {
    const auto use =
        get<outboard_memory_statistics>(outboard_device_get_memory, outboard_device{id});
    return nb::make_tuple(use.in_use_bytes, use.peak_bytes, use.pooled_bytes, use.fragmentation,
                          use.device_used_bytes, use.device_peak_bytes, use.device_free_bytes,
                          use.device_total_bytes);
  });
  module.def("server_status", [](const Text& server) {
    char* json = get<char*>(outboard_server_status, c_text(server));
    nb::bytes text(json);
    outboard_text_free(json);
    return text;
  });
  module.def("server_release", [](const Text& server, uint32_t flags) {
    call(outboard_server_release, c_text(server), flags);
  });
  module.def("server_acquire", [](const Text& server, const Text& device) {
    call(outboard_server_acquire, c_text(server), c_text(device));
  });
}

void bind_transfers(nb::module_& module) {
  // NumPy can pass bfloat16 only as the integers with the same bits.
  module.def("upload", [](uint64_t id, const HostTensor& data, bool is_bfloat16,
                          std::optional<outboard_type> weights) {
    outboard_layout layout = layout_of(data);
    if (is_bfloat16 && layout.type == OUTBOARD_UINT16) layout.type = OUTBOARD_BFLOAT16;
    const outboard_device device{id};
    return weights ? make(outboard_array_upload_weights, device, &layout, data.data(), *weights)
                   : make(outboard_array_upload, device, &layout, data.data());
  });
  module.def("borrow", [](uint64_t id, const Tensor& tensor) {
    const outboard_layout layout = layout_of(tensor);
    return make(outboard_array_borrow, outboard_device{id}, &layout,
                const_cast<void*>(tensor.data()), end_loan, new Loan{tensor});
  });
  module.def("scalar", [](uint64_t id, double value) {
    return make(outboard_array_scalar, outboard_device{id}, value);
  });
  module.def("to_device", [](const Handle& x, uint64_t id) {
    return make(outboard_array_to_device, x.array, outboard_device{id});
  });
  module.def("layout", [](const Handle& x) {
    const auto [type, rank, shape, strides] =
        get<outboard_layout>(outboard_array_get_layout, x.array);
    return nb::make_tuple(type, Dims(shape, shape + rank), Dims(strides, strides + rank));
  });
  module.def("evaluate", [](const nb::list& handles) {
    std::vector<outboard_array> arrays;
    for (const nb::handle handle : handles) arrays.push_back(nb::cast<Handle&>(handle).array);
    call(outboard_array_evaluate, arrays.data(), arrays.size());
  });
  module.def("download", [](const Handle& x, const HostOutput& output) {
    call(outboard_array_download, x.array, output.data(), output.nbytes());
  });
  module.def("lend", [](const Handle& x, intptr_t stream) {
    return reinterpret_cast<uintptr_t>(get<void*>(outboard_array_lend, x.array, stream));
  });
  module.def("exporter", exporter<nb::ndarray<nb::array_api>>, nb::rv_policy::reference);
  module.def("read_only_exporter", exporter<nb::ndarray<nb::array_api, nb::ro>>,
             nb::rv_policy::reference);
}

void bind_operations(nb::module_& module) {
  module.def("reshape", [](const Handle& x, const Dims& shape) {
    return make(outboard_reshape, x.array, shape.data(), rank_of(shape));
  });
  module.def("transpose", [](const Handle& x, const Dims& axes) {
    return make(outboard_transpose, x.array, axes.data(), rank_of(axes));
  });
  module.def("cast", [](const Handle& x, outboard_type type) {
    return make(outboard_cast, x.array, type);
  });
  module.def("copy", [](const Handle& x) { return make(outboard_copy, x.array); });
  module.def("unary", [](int32_t operation, const Handle& x) {
    return make(outboard_unary, operation, x.array);
  });
  module.def("binary", [](int32_t operation, const Handle& left, const Handle& right) {
    return make(outboard_binary, operation, left.array, right.array);
  });
  module.def("reduce",
             [](int32_t reduction, const Handle& x, const std::optional<Dims>& axes, bool keep) {
               return make(outboard_reduce, reduction, x.array, axes ? axes->data() : nullptr,
                           axes ? rank_of(*axes) : OUTBOARD_ALL_AXES, keep ? 1 : 0);
             });
  module.def("softmax",
             [](const Handle& x, int64_t axis) { return make(outboard_softmax, x.array, axis); });
  module.def("layer_norm", [](const Handle& x, std::optional<Handle*> weight,
                              std::optional<Handle*> bias, double epsilon) {
    return make(outboard_layer_norm, x.array, or_null(weight.value_or(nullptr)),
                or_null(bias.value_or(nullptr)), epsilon);
  });
  module.def("rms_norm", [](const Handle& x, std::optional<Handle*> weight, double epsilon) {
    return make(outboard_rms_norm, x.array, or_null(weight.value_or(nullptr)), epsilon);
  });
  module.def("matmul", [](const Handle& left, const Handle& right) {
    return make(outboard_matmul, left.array, right.array);
  });
  module.def("attention", [](const Handle& query, const Handle& key, const Handle& value,
                             std::optional<Handle*> mask, std::optional<double> scale, bool causal,
                             int64_t past) {
    const outboard_attention_options options{sizeof options, or_null(mask.value_or(nullptr)),
                                             scale ? &*scale : nullptr, causal ? 1 : 0, past};
    return make(outboard_attention, query.array, key.array, value.array, &options);
  });
}

}  // namespace
}  // namespace outboard::python

// NOLINTNEXTLINE(readability-identifier-naming): Python gives the entry point its name
NB_MODULE(_core, module) {
  namespace python = outboard::python;
  nanobind::set_leak_warnings(false);  // Arrays may well be alive at exit.
  const nanobind::class_<python::Handle> handle(module, "Handle");
  python::bind_devices(module);
  python::bind_transfers(module);
  python::bind_operations(module);
  python::bind_models(module);
}
