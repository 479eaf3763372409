#include "models.h"

#include <outboard/models.h>

#include <exception>

#include "calls.h"

namespace outboard::python {
namespace {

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

}  // namespace

void bind_models(nb::module_& module) {
  module.def("generator_open", [](const Text& device, const std::string& model,
                                  const std::string& weights, const Text& vocabulary) {
    const outboard_generator_options options{sizeof options, weights.c_str(), c_text(vocabulary)};
    return get<outboard_generator>(outboard_generator_open, c_text(device), model.c_str(), &options)
        .id;
  });
  module.def("generator_close",
             [](uint64_t id) { call(outboard_generator_close, outboard_generator{id}); });
  module.def("generate", generate);
  module.def("upscaler_open", [](const Text& device, const Text& model, uint64_t memory,
                                 bool exact) {
    const outboard_upscaler_options options{sizeof options, memory,
                                            exact ? uint64_t{OUTBOARD_UPSCALE_F32} : 0};
    return get<outboard_upscaler>(outboard_upscaler_open, c_text(device), c_text(model), &options)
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

}  // namespace outboard::python
