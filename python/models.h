#pragma once

#include <nanobind/nanobind.h>

namespace outboard::python {

/// Generation and upscaling.
void bind_models(nanobind::module_& module);

}  // namespace outboard::python
