#include "server/http/site.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>

#include "server/http/metrics.h"
#include "server/http/page/parts.h"

namespace outboard::http {
namespace {

Response metrics_response(std::string text) {
  return {200, std::move(text), "text/plain; version=0.0.4; charset=utf-8"};
}

Response not_found() { return {404, "there is no such page\n"}; }

// The states on the way to another pass by themselves, so they count as healthy.
Response health_of(const EngineStatus& engine) {
  const bool stopped = engine.state == DeviceState::released ||
                       engine.state == DeviceState::paused || engine.state == DeviceState::failed;
  if (!stopped) return {200, "ok\n"};
  return {503, fmt::format("{}: {}\n", to_string(engine.state), engine.reason)};
}

// How a content security policy names the one script or style that may run.
std::string policy_source(std::string_view text) {
  std::array<uint8_t, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const uint8_t*>(text.data()), text.size(), digest.data());
  std::array<uint8_t, 2 * digest.size()> base64{};
  EVP_EncodeBlock(base64.data(), digest.data(), digest.size());
  return fmt::format("'sha256-{}'", reinterpret_cast<const char*>(base64.data()));
}

Response make_page() {
  return {200,
          fmt::format(fmt::runtime(kPageHtml), fmt::arg("style", kPageStyle),
                      fmt::arg("script", kPageScript)),
          "text/html; charset=utf-8",
          fmt::format("Content-Security-Policy: default-src 'none'; style-src {}; script-src {}; "
                      "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
                      "frame-ancestors 'none'; require-trusted-types-for 'script'\r\n",
                      policy_source(kPageStyle), policy_source(kPageScript))};
}

}  // namespace

Site site_of(const Server& server, const matmul::MatmulServer* matmul) {
  return [&server, matmul, page = make_page()](std::string_view path, const Viewer& viewer) {
    if (path == "/") return page;
    if (path == "/status") return Response{200, to_json(server.status(viewer)), "application/json"};
    if (path == "/healthz") return health_of(server.status(viewer).engine);
    if (path != "/metrics") return not_found();
    const bool with_matmul = matmul != nullptr && viewer.admin;
    return metrics_response(metrics_of(server.status(viewer)) +
                            (with_matmul ? metrics_of(matmul->report()) : ""));
  };
}

Site site_of(const matmul::MatmulServer& matmul) {
  return [&matmul](std::string_view path, const Viewer&) {
    if (path == "/healthz") return Response{200, "ok\n"};
    return path == "/metrics" ? metrics_response(metrics_of(matmul.report())) : not_found();
  };
}

}  // namespace outboard::http
