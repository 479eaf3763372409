// outboard._core: the C API, call for call. All that is Python's own lives in the package.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <outboard/array.h>
#include <outboard/models.h>
#include <unistd.h>

#include <atomic>
#include <exception>
#include <utility>

namespace nb = nanobind;

namespace {

using Dims = std::vector<int64_t>;
using Text = std::optional<std::string>;
using Tensor = nb::ndarray<nb::ro>;
using HostTensor = nb::ndarray<nb::ro, nb::device::cpu>;
using HostOutput = nb::ndarray<nb::c_contig, nb::device::cpu>;

// Before 3.14, Python ends a daemon thread that wants the GIL during shutdown by unwinding it, and
// C++ frames turn that into an abort. This stops the unwinding, and the thread, as 3.14 does.
template <typename Action>
void hang_if_ended(const Action& action) {
  struct Stop {
    bool is_armed = true;
    ~Stop() {
      if (!is_armed) return;
      for (;;) pause();
    }
  } stop;
  action();
  stop.is_armed = false;
}

// The library lets go of a borrowed tensor without the GIL, so it waits here for the next call.
struct Loan {
  Tensor tensor;
  Loan* next = nullptr;
};
std::atomic<Loan*> ended_loans{nullptr};

void end_loan(void* context) {
  auto* loan = static_cast<Loan*>(context);
  loan->next = ended_loans;
  while (!ended_loans.compare_exchange_weak(loan->next, loan)) {
  }
}

void drop_ended_loans() {
  for (Loan* loan = ended_loans.exchange(nullptr); loan != nullptr;)
    hang_if_ended([&] { delete std::exchange(loan, loan->next); });
}

[[noreturn]] void raise_status(outboard_status status, const char* message) {
  const nb::bytes text(message);
  const nb::object error = nb::module_::import_("outboard._errors").attr("error_for")(status, text);
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

void finish_call(PyThreadState* thread, outboard_status status) {
  hang_if_ended([&] { PyEval_RestoreThread(thread); });
  const std::string message = status != OUTBOARD_OK ? outboard_last_error() : "";
  drop_ended_loans();
  if (status != OUTBOARD_OK) raise_status(status, message.c_str());
}

// Any call may wait for its queue, so none holds the GIL.
template <typename Function, typename... Arguments>
void call(Function function, Arguments... arguments) {
  PyThreadState* thread = PyEval_SaveThread();
  finish_call(thread, function(arguments...));
}

template <typename Result, typename Function, typename... Arguments>
Result get(Function function, Arguments... arguments) {
  Result result{};
  if constexpr (requires { result.size; }) result.size = sizeof result;
  call(function, arguments..., &result);
  return result;
}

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
const char* or_null(const Text& text) { return text ? text->c_str() : nullptr; }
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
    return get<outboard_device>(outboard_device_open, or_null(name), &options).id;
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
    char* json = get<char*>(outboard_server_status, or_null(server));
    nb::bytes text(json);
    outboard_text_free(json);
    return text;
  });
  module.def("server_release", [](const Text& server, uint32_t flags) {
    call(outboard_server_release, or_null(server), flags);
  });
  module.def("server_acquire", [](const Text& server, const Text& device) {
    call(outboard_server_acquire, or_null(server), or_null(device));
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

// Holds the GIL only for the Python function, which ends the reply by raising.
struct Listener {
  nb::handle take;
  PyThreadState* thread;
  std::exception_ptr failure;

  static int32_t hear(void* context, const char* text, size_t bytes) {
    auto& self = *static_cast<Listener*>(context);
    hang_if_ended([&] {
      PyEval_RestoreThread(self.thread);
      try {
        self.take(nb::str(text, bytes));
      } catch (const std::exception&) {
        self.failure = std::current_exception();
      }
      self.thread = PyEval_SaveThread();
    });
    return self.failure ? 0 : 1;
  }
};

void generate(uint64_t id, const std::string& prompt, const std::vector<std::string>& stops,
              int64_t tokens, uint64_t seed, int64_t top_k, float temperature, float top_p,
              float presence_penalty, float frequency_penalty, bool resume, nb::handle take) {
  std::vector<const char*> stop_texts;
  stop_texts.reserve(stops.size());
  for (const std::string& stop : stops) stop_texts.push_back(stop.c_str());
  const outboard_generation generation{sizeof generation,
                                       prompt.data(),
                                       prompt.size(),
                                       stop_texts.data(),
                                       stops.size(),
                                       tokens,
                                       seed,
                                       top_k,
                                       temperature,
                                       top_p,
                                       presence_penalty,
                                       frequency_penalty,
                                       resume ? 1 : 0};
  Listener listener{take, PyEval_SaveThread()};
  const outboard_status status = outboard_generate({id}, &generation, Listener::hear, &listener);
  finish_call(listener.thread, status);
  if (listener.failure) std::rethrow_exception(listener.failure);
}

void bind_models(nb::module_& module) {
  module.def("generator_open", [](const Text& device, const std::string& model,
                                  const std::string& weights, const Text& vocabulary) {
    const outboard_generator_options options{sizeof options, weights.c_str(), or_null(vocabulary)};
    return get<outboard_generator>(outboard_generator_open, or_null(device), model.c_str(),
                                   &options)
        .id;
  });
  module.def("generator_close",
             [](uint64_t id) { call(outboard_generator_close, outboard_generator{id}); });
  module.def("generate", generate);
  module.def("upscaler_open", [](const Text& device, const Text& model, uint64_t memory,
                                 bool exact) {
    const outboard_upscaler_options options{sizeof options, memory,
                                            exact ? uint64_t{OUTBOARD_UPSCALE_F32} : 0};
    return get<outboard_upscaler>(outboard_upscaler_open, or_null(device), or_null(model), &options)
        .id;
  });
  module.def("upscaler_close",
             [](uint64_t id) { call(outboard_upscaler_close, outboard_upscaler{id}); });
  module.def("upscaler_scale", [](uint64_t id) {
    return get<int32_t>(outboard_upscaler_get_scale, outboard_upscaler{id});
  });
  module.def(
      "upscale",
      [](uint64_t id, const nb::ndarray<nb::ro, nb::ndim<3>, nb::c_contig, nb::device::cpu>& input,
         const HostOutput& output) {
        const bool deep = input.itemsize() == 2;
        const outboard_pixel_format rgb = deep ? OUTBOARD_PIXELS_RGB16 : OUTBOARD_PIXELS_RGB8;
        const outboard_pixel_format rgba = deep ? OUTBOARD_PIXELS_RGBA16 : OUTBOARD_PIXELS_RGBA8;
        const outboard_pixel_format format = input.shape(2) == 3 ? rgb : rgba;
        // A side that is too long must stay so.
        const auto side = [&](size_t axis) {
          return static_cast<uint32_t>(std::min<size_t>(input.shape(axis), UINT32_MAX));
        };
        const outboard_picture_layout layout{sizeof layout, side(1), side(0), format, format, 0, 0};
        call(outboard_upscale, outboard_upscaler{id}, &layout, input.data(), input.nbytes(),
             output.data(), output.nbytes());
      });
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): Python gives the entry point its name
NB_MODULE(_core, module) {
  nb::set_leak_warnings(false);  // Arrays may well be alive at exit.
  const nb::class_<Handle> handle(module, "Handle");
  bind_devices(module);
  bind_transfers(module);
  bind_operations(module);
  bind_models(module);
}
