// Who may read the site, and how much of it.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "server/status.h"
#include "wire/tokens.h"

namespace outboard::http {

/// `authorization` is Bearer, or Basic with any user name, and holds a token or its viewing key.
std::optional<Viewer> identify(std::string_view authorization, std::span<const wire::Token> tokens);

/// Whether a Host header names loopback whatever DNS says. A foreign page can point a name of its
/// own at 127.0.0.1, and the browser would then let it read the answers.
bool names_loopback(std::string_view host);

}  // namespace outboard::http
