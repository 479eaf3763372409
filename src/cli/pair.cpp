#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <iostream>

#include "cli/command.h"
#include "client/control.h"
#include "client/credentials.h"

namespace outboard::cli {
namespace {

/// Stops the terminal from showing what is typed, until it is destroyed or a signal ends the
/// program.
class HiddenTyping {
 public:
  HiddenTyping() {
    tcgetattr(STDIN_FILENO, &usual());
    for (const int number : kEndingSignals) std::signal(number, restore_and_end);
    termios hidden = usual();
    hidden.c_lflag = (hidden.c_lflag & ~ECHO) | ECHONL;
    tcsetattr(STDIN_FILENO, TCSANOW, &hidden);
  }
  ~HiddenTyping() { tcsetattr(STDIN_FILENO, TCSANOW, &usual()); }
  HiddenTyping(const HiddenTyping&) = delete;
  HiddenTyping& operator=(const HiddenTyping&) = delete;

 private:
  static constexpr std::array kEndingSignals = {SIGINT, SIGTERM, SIGQUIT, SIGHUP};

  static termios& usual() {
    static termios settings;
    return settings;
  }
  static void restore_and_end(int number) {
    tcsetattr(STDIN_FILENO, TCSANOW, &usual());
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
};

std::string ask_for_secret(const wire::Address& server) {
  std::optional<HiddenTyping> hidden;
  if (isatty(STDIN_FILENO) != 0) {
    hidden.emplace();
    fmt::print(stderr, "Token for {}: ", server.text());
  }
  std::string line;
  std::getline(std::cin, line);
  require(!line.empty(), "no token was given: `outboard token show NAME` on the server prints one");
  return parse_secret(line);
}

class Pair final : public Command {
 public:
  Usage usage() override {
    return {"pair",
            "Ask for a server's token, check it, and save it for every later command",
            "outboard pair gpu-box",
            {{"token-file", "FILE", "Holds the token, in place of OUTBOARD_TOKEN or asking for it",
              &token_file_},
             {"forget", "", "Delete the saved token instead", &forget_}},
            nullptr,
            {{"server", "HOST[:PORT]", "As it will be given to --device", &server_}}};
  }

  int run() override {
    require(!server_.empty(), "name the server, as in: {}", usage().example);
    const wire::Address server = wire::Address::parse(server_);
    if (forget_) {
      forget_paired_secret(server);
      fmt::print("Forgot the token for {}\n", server.text());
      return 0;
    }
    if (!token_file_.empty()) setenv("OUTBOARD_TOKEN_FILE", token_file_.c_str(), /*replace=*/1);
    LinkOptions options = link_options_from_environment();
    options.secret = given_secret();
    if (!options.secret) options.secret = ask_for_secret(server);
    const DeviceInfo device = describe_server(server, options).device;
    save_paired_secret(server, *options.secret);
    fmt::print("Paired with {}, which lends {}. The token is saved in {}. Next:\n\n", server.text(),
               device.summary(), paired_servers_file().string());
    fmt::print("    outboard run --device {} -- llama-cli -m model.gguf\n", server_);
    return 0;
  }

 private:
  std::string server_;
  std::string token_file_;
  bool forget_ = false;
};

}  // namespace

std::unique_ptr<Command> pair_command() { return std::make_unique<Pair>(); }

}  // namespace outboard::cli
