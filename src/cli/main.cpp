#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>
#include <cctype>
#include <span>

#include "base/error.h"
#include "base/version.h"
#include "cli/command.h"

namespace outboard::cli {
namespace {

std::string variable_for(std::string option) {
  std::ranges::transform(option, option.begin(), [](unsigned char letter) {
    return letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  });
  return "OUTBOARD_" + option;
}

void add_option(CLI::App& parser, const std::string& name, const Option& option) {
  CLI::Option* added = nullptr;
  if (std::string* const* text = std::get_if<std::string*>(&option.target)) {
    added = parser.add_option(name, **text, option.help);
    added->type_name(option.value_name)->capture_default_str();
  } else if (auto* const* list = std::get_if<std::vector<std::string>*>(&option.target)) {
    const auto take = [list = *list](const CLI::results_t& values) {
      *list = values;
      return true;
    };
    added = parser.add_option(name, take, option.help)->type_name(option.value_name)->take_all();
  } else {
    added = parser.add_flag(name, *std::get<bool*>(option.target), option.help);
  }
  added->envname(option.variable != nullptr ? option.variable : variable_for(option.name));
}

CLI::App* add_command(CLI::App& app, const Usage& usage) {
  const size_t space = usage.name.find(' ');
  CLI::App* parent =
      space == usage.name.npos ? &app : app.get_subcommand(usage.name.substr(0, space));
  CLI::App* parser = parent->add_subcommand(usage.name.substr(space + 1), usage.summary);
  parser->footer("Example:\n  " + usage.example);
  for (const Option& option : usage.options) add_option(*parser, "--" + option.name, option);
  for (const Option& option : usage.positionals) add_option(*parser, option.name, option);
  return parser;
}

int dispatch(std::span<char*> arguments) {
  const auto commands = all_commands();
  CLI::App app("Outboard lends a GPU to any machine.", "outboard");
  app.set_version_flag("--version", fmt::format("outboard {}", version()));
  app.require_subcommand(0, 1);
  std::vector<CLI::App*> parsers(commands.size());
  std::ranges::transform(commands, parsers.begin(),
                         [&](const auto& command) { return add_command(app, command->usage()); });
  app.footer(
      "Example:\n  outboard serve --listen 0.0.0.0:8099\n  outboard pair gpu-box\n"
      "  outboard run --device gpu-box -- llama-cli -m model.gguf");

  // What follows `--` is another program's, and must reach it untouched by the parser.
  const auto dashes = std::ranges::find(arguments, std::string_view("--"));
  try {
    app.parse(static_cast<int>(dashes - arguments.begin()), arguments.data());
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitWrongCall;
  }
  for (size_t index = 0; index < commands.size(); ++index) {
    const CLI::App& parser = *parsers[index];
    if (!parser.parsed() || !parser.get_subcommands().empty()) continue;
    const Usage usage = commands[index]->usage();
    require(parser.get_parent() == &app || parser.get_name() == arguments[2],
            "the options of {0} come after it: outboard {0} OPTIONS", usage.name);
    if (dashes != arguments.end()) {
      require(usage.trailing != nullptr, "{} takes nothing after --", usage.name);
      usage.trailing->assign(dashes + 1, arguments.end());
    }
    return commands[index]->run();
  }
  fmt::print(stderr, "{}", app.help());
  return kExitWrongCall;
}

}  // namespace
}  // namespace outboard::cli

int main(int argc, char** argv) {
  namespace cli = outboard::cli;
  try {
    return cli::dispatch({argv, static_cast<size_t>(argc)});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "outboard: %s\n", error.what());
    const auto* ours = dynamic_cast<const outboard::Error*>(&error);
    const bool wrong_call =
        ours != nullptr && ours->code() == outboard::ErrorCode::invalid_argument;
    return wrong_call ? cli::kExitWrongCall : cli::kExitFailure;
  }
}
