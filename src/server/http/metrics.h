// Figures in Prometheus's text format. A metric's name, once released, keeps its meaning.
#pragma once

#include <string>

#include "server/matmul/counters.h"
#include "server/status.h"

namespace outboard::http {

std::string metrics_of(const ServerStatus& status);
std::string metrics_of(const matmul::Report& report);

}  // namespace outboard::http
