#include "cli/link_arguments.h"

#include <cstdlib>

#include "client/credentials.h"
#include "client/open_workspace.h"

namespace outboard::cli {

Usage LinkArguments::added_to(Usage usage) {
  usage.options.insert(
      usage.options.end(),
      {{"token-file", "FILE", "Holds the token, in place of OUTBOARD_TOKEN or the paired one",
        &token_file_},
       {"insecure", "", "Use a server on another machine without a token or encryption",
        &insecure_}});
  return usage;
}

void LinkArguments::apply() const {
  if (insecure_) setenv("OUTBOARD_INSECURE", "1", /*replace=*/1);
  if (token_file_.empty()) return;
  setenv("OUTBOARD_TOKEN_FILE", std::filesystem::absolute(token_file_).c_str(), /*replace=*/1);
  if (std::filesystem::is_regular_file(token_file_)) return;
  // A pipe, as from a password manager, can be read only once.
  setenv("OUTBOARD_TOKEN", given_secret()->c_str(), /*replace=*/1);
  unsetenv("OUTBOARD_TOKEN_FILE");
}

Usage ServerArguments::added_to(Usage usage) {
  usage.positionals = {{"server", "HOST[:PORT]",
                        "The default is the server in OUTBOARD_DEVICE, or else this machine's",
                        &server_}};
  return link_.added_to(std::move(usage));
}

wire::Address ServerArguments::apply() const {
  link_.apply();
  return server_.empty() ? default_server() : wire::Address::parse(server_);
}

}  // namespace outboard::cli
