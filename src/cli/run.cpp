#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/paths.h"
#include "cli/command.h"
#include "cli/link_arguments.h"
#include "client/control.h"
#include "client/open_workspace.h"
#include "device/local_devices.h"

namespace outboard::cli {
namespace {

// A host that cannot open its device may fall back to its own CPU, and say little about it.
void check_device(const std::string& name) {
  if (!is_local_device_name(name)) {
    describe_server(wire::Address::parse(name));
  } else if (name != "auto") {  // That one always finds a device, and opening a GPU takes a while.
    open_local_device(name);
  }
}

std::filesystem::path find_plugin() {
  std::filesystem::path plugin = library_folder() / "libggml-outboard.so";
  if (!std::filesystem::exists(plugin)) {
    fail(ErrorCode::unsupported, "the plugin is missing: there is no {}", plugin.string());
  }
  return plugin;
}

[[noreturn]] void become(std::vector<std::string>& command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execvp(command.front().c_str(), arguments.data());
  throw std::system_error(errno, std::generic_category(), "cannot run " + command.front());
}

class Run final : public Command {
 public:
  Usage usage() override {
    return link_.added_to(
        {"run",
         "Run the llama.cpp command that follows -- on an Outboard device",
         "outboard run --device gpu-box -- llama-cli -m model.gguf",
         {{"device", "DEVICE[,...]", "auto, cpu, gpu, gpu:N or HOST[:PORT]", &devices_},
          {"logits", "MODE", "exact, or for a slow link f16 or top:K, such as top:256", &logits_}},
         &command_});
  }

  int run() override {
    require(!command_.empty(), "name the command to run after --, as in: {}", usage().example);
    parse_logit_precision(logits_);
    link_.apply();
    const std::vector<std::string> devices = split_device_list(devices_);
    std::string device_list;
    std::string ggml_names;
    for (size_t index = 0; index < devices.size(); ++index) {
      check_device(devices[index]);
      const char* comma = index > 0 ? "," : "";
      device_list += comma + devices[index];
      ggml_names += fmt::format("{}Outboard{}", comma, index);
    }
    setenv("GGML_BACKEND_PATH", find_plugin().c_str(), /*replace=*/1);
    setenv("OUTBOARD_DEVICE", device_list.c_str(), /*replace=*/1);
    setenv("OUTBOARD_LOGITS", logits_.c_str(), /*replace=*/1);
    setenv("LLAMA_ARG_DEVICE", ggml_names.c_str(), /*replace=*/0);
    setenv("OUTBOARD_EXIT_ON_FAILURE", "1", /*replace=*/0);
    become(command_);
  }

 private:
  std::string devices_ = "auto";
  std::string logits_ = "exact";
  std::vector<std::string> command_;
  LinkArguments link_;
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<Run>(); }

}  // namespace outboard::cli
