// How Python calls the C API: without the GIL, and with statuses turned into exceptions.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <outboard/outboard.h>
#include <unistd.h>

#include <atomic>
#include <utility>

namespace outboard::python {

namespace nb = nanobind;

using Text = std::optional<std::string>;
using Tensor = nb::ndarray<nb::ro>;
using HostOutput = nb::ndarray<nb::c_contig, nb::device::cpu>;

inline const char* c_text(const Text& text) { return text ? text->c_str() : nullptr; }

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
inline std::atomic<Loan*> ended_loans{nullptr};

inline void end_loan(void* context) {
  auto* loan = static_cast<Loan*>(context);
  loan->next = ended_loans;
  while (!ended_loans.compare_exchange_weak(loan->next, loan)) {
  }
}

inline void drop_ended_loans() {
  for (Loan* loan = ended_loans.exchange(nullptr); loan != nullptr;)
    hang_if_ended([&] { delete std::exchange(loan, loan->next); });
}

[[noreturn]] inline void raise_status(outboard_status status, const char* message) {
  const nb::bytes text(message);
  const nb::object error = nb::module_::import_("outboard._errors").attr("error_for")(status, text);
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

inline void finish_call(PyThreadState* thread, outboard_status status) {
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

}  // namespace outboard::python
