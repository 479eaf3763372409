// The shells' scripts only ask this command, so they never fall behind the options.
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "base/error.h"
#include "cli/command.h"
#include "cli/completion_scripts.h"

namespace outboard::cli {
namespace {

// What may follow `typed`. Nothing leaves it to the shell, which offers files.
std::vector<std::string> words_after(std::span<const std::string> typed, bool wants_option) {
  if (std::ranges::count(typed, "--") > 0) return {};
  const std::string line = fmt::format("{} ", fmt::join(typed, " "));
  std::vector<std::string> subcommands;
  std::vector<std::string> options = {"--version"};
  size_t matched = 0;
  for (const auto& command : all_commands()) {
    const Usage usage = command->usage();
    const size_t space = usage.name.find(' ');
    if (space == std::string::npos ? typed.empty() : line == usage.name.substr(0, space + 1)) {
      subcommands.push_back(usage.name.substr(space + 1));
    }
    if (line.starts_with(usage.name + ' ') && usage.name.size() > matched) {
      matched = usage.name.size();
      options.clear();
      for (const Option& option : usage.options) options.push_back("--" + option.name);
    }
  }
  options.emplace_back("--help");
  return wants_option ? options : subcommands;
}

class Completion final : public Command {
 public:
  Usage usage() override {
    return {"completion",
            "Print the script that lets a shell complete commands and options",
            "eval \"$(outboard completion bash)\"",
            {},
            &words_,
            {{"shell", "SHELL", "bash, zsh or fish", &shell_, ""}}};
  }

  int run() override {
    if (words_.empty()) {
      fmt::print("{}", script());
      return 0;
    }
    const std::string& begun = words_.back();
    for (const std::string& word :
         words_after({words_.data(), words_.size() - 1}, begun.starts_with('-'))) {
      if (word.starts_with(begun)) fmt::print("{}\n", word);
    }
    return 0;
  }

 private:
  std::string_view script() const {
    if (shell_ == "bash") return kBashCompletion;
    if (shell_ == "zsh") return kZshCompletion;
    require(shell_ == "fish", "name a shell: bash, zsh or fish");
    return kFishCompletion;
  }

  std::string shell_;
  std::vector<std::string> words_;
};

}  // namespace

std::unique_ptr<Command> completion_command() { return std::make_unique<Completion>(); }

}  // namespace outboard::cli
