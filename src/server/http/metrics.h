// Figures in Prometheus's text format. A metric's name, once released, keeps its meaning.
#pragma once

#include <string>

#include "runtime/workspace.h"
#include "server/matmul/counters.h"

namespace outboard::http {

std::string metrics_of(const MemoryReport& memory);
std::string metrics_of(const matmul::Report& report);

}  // namespace outboard::http
