// The pages that --http serves.
#pragma once

#include "server/http/http_server.h"
#include "server/matmul/matmul_server.h"
#include "server/server.h"

namespace outboard::http {

// The servers must outlive the site.

/// The page, /status, /metrics and /healthz. `matmul` may be null.
Site site_of(const Server& server, const matmul::MatmulServer* matmul);
/// /metrics and /healthz.
Site site_of(const matmul::MatmulServer& matmul);

}  // namespace outboard::http
