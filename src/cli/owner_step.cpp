#include "cli/owner_step.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <optional>
#include <system_error>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/log.h"

#ifndef __linux__
extern "C" char** environ;
#endif

namespace outboard::cli {
namespace {

using namespace std::chrono_literals;

constexpr auto kStepPollInterval = 2ms;
constexpr auto kTimeToCleanUp = 2s;

std::vector<char*> environment_without_token() {
  std::vector<char*> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("OUTBOARD_TOKEN=")) kept.push_back(*entry);
  }
  kept.push_back(nullptr);
  return kept;
}

// The shell leads a process group of its own.
pid_t start_shell(std::string command) {
  const std::vector<char*> environment = environment_without_token();
  std::string shell = "/bin/sh";
  std::string flag = "-c";
  const std::array<char*, 4> arguments = {shell.data(), flag.data(), command.data(), nullptr};

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawnattr_t settings;
  posix_spawnattr_init(&settings);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&settings, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&settings, &signals);
  posix_spawnattr_setflags(&settings,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t child = 0;
  const int error =
      posix_spawn(&child, shell.c_str(), &files, &settings, arguments.data(), environment.data());
  posix_spawnattr_destroy(&settings);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    fail(ErrorCode::device_failure, "cannot start {}: {}", shell,
         std::generic_category().message(error));
  }
  return child;
}

// Leaves the child unreaped, so that the number of its group cannot pass to another.
std::optional<siginfo_t> await_end(pid_t child, std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  do {
    siginfo_t end{};
    waitid(P_PID, child, &end, WEXITED | WNOHANG | WNOWAIT);
    if (end.si_pid == child) return end;
    std::this_thread::sleep_for(kStepPollInterval);
  } while (std::chrono::steady_clock::now() < deadline);
  return {};
}

// A process that is stuck in a driver outlasts even SIGKILL, so no wait is endless.
void end_group(pid_t leader) {
  for (const int number : {SIGTERM, SIGKILL}) {
    kill(-leader, number);
    await_end(leader, kTimeToCleanUp);
  }
}

}  // namespace

void OwnerStep::operator()() const {
  log::info("running {}: {}", option, command);
  std::signal(SIGCHLD, SIG_DFL);  // If it was ignored, the child's status would be lost.
  const pid_t child = start_shell(command);
  const std::optional<siginfo_t> end = await_end(child, timeout);
  const bool succeeded = end && end->si_code == CLD_EXITED && end->si_status == 0;
  if (!succeeded) end_group(child);
  waitpid(child, nullptr, WNOHANG);
  if (succeeded) return;
  if (!end) {
    fail(ErrorCode::device_failure, "{} did not finish in {:g} s, and was ended", option,
         std::chrono::duration<double>(timeout).count());
  }
  fail(ErrorCode::device_failure, "{} ended with {} {}", option,
       end->si_code == CLD_EXITED ? "status" : "signal", end->si_status);
}

}  // namespace outboard::cli
