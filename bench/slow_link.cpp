// A loopback TCP relay that behaves like a real link and counts what crosses it.
//
//   c++ -O2 -std=c++20 -pthread slow_link.cpp -o slow_link
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <optional>
#include <set>
#include <sstream>
#include <string_view>
#include <thread>
#include <vector>

namespace {

constexpr const char* kUsage =
    R"(usage: slow_link LISTEN_PORT TARGET_PORT ROUND_TRIP_MS MEGABITS_PER_S [--control]

0 megabits is no limit. SIGUSR1 prints the totals as a line of JSON; SIGTERM prints them and exits.
A "turn" is a change of direction from server to client: one answer that the client waited for.
With --control, it obeys each line on stdin, and then prints the totals:

    ROUND_TRIP_MS MEGABITS_PER_S   change the link, as after loading a model at full speed
    cut                            close all connections, and lose what is on its way
    blackout SECONDS               let nothing through for so long, on old and new connections
)";

using Clock = std::chrono::steady_clock;

Clock::duration seconds(double value) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(value));
}

struct Direction {
  std::atomic<long long> bytes{0};
  std::mutex mutex;
  Clock::time_point free_at;
};

/// All connections share it.
struct Link {
  Direction up;
  Direction down;
  std::atomic<Direction*> last{nullptr};
  std::atomic<long long> turns{0};
  std::atomic<double> one_way_s{0};
  std::atomic<double> bytes_per_s{0};
  std::atomic<Clock::time_point> dark_until{};
  std::mutex sockets_mutex;
  std::set<int> sockets;

  void cut() {
    const std::lock_guard lock(sockets_mutex);
    for (const int socket : sockets) shutdown(socket, SHUT_RDWR);
  }

  void add(int socket) {
    const std::lock_guard lock(sockets_mutex);
    sockets.insert(socket);
  }

  void close_and_remove(int socket) {
    const std::lock_guard lock(sockets_mutex);
    sockets.erase(socket);
    close(socket);
  }

  void await_light() const {
    while (Clock::now() < dark_until.load()) std::this_thread::sleep_for(seconds(0.005));
  }

  void set(double round_trip_ms, double megabits_per_s) {
    one_way_s = round_trip_ms / 2000;
    bytes_per_s = megabits_per_s * 1e6 / 8;
  }

  /// Counts `size` bytes handed over now, and returns when they will have left the sender.
  Clock::time_point transmit(Direction& direction, long size) {
    direction.bytes += size;
    if (size > 0 && last.exchange(&direction) == &up && &direction == &down) ++turns;
    const double rate = bytes_per_s;
    const std::lock_guard lock(direction.mutex);
    direction.free_at = std::max(direction.free_at, Clock::now());
    if (rate > 0) direction.free_at += seconds(static_cast<double>(size) / rate);
    return direction.free_at;
  }

  void print_totals() const {
    std::printf("{\"bytes_up\": %lld, \"bytes_down\": %lld, \"turns\": %lld}\n", up.bytes.load(),
                down.bytes.load(), turns.load());
    std::fflush(stdout);
  }
};

struct Packet {
  Clock::time_point due;
  std::vector<char> data;  ///< Empty at the end of the stream.
};

/// Bounded, so that a receiver that does not read holds the sender up, as over TCP.
class PacketQueue {
 public:
  void push(Packet packet) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return packets_.size() < kLimit; });
    packets_.push_back(std::move(packet));
    lock.unlock();
    changed_.notify_one();
  }

  Packet pop() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !packets_.empty(); });
    Packet packet = std::move(packets_.front());
    packets_.pop_front();
    lock.unlock();
    changed_.notify_one();
    return packet;
  }

 private:
  static constexpr size_t kLimit = 4096;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Packet> packets_;
};

void pump(int from, int to, Link& link, Direction& direction) {
  constexpr double kSendBufferS = 0.005;
  PacketQueue in_flight;
  const std::jthread deliverer([&] {
    for (Packet packet = in_flight.pop(); !packet.data.empty(); packet = in_flight.pop()) {
      std::this_thread::sleep_until(packet.due);
      link.await_light();
      if (send(to, packet.data.data(), packet.data.size(), MSG_NOSIGNAL) < 0) {
        shutdown(from, SHUT_RDWR);
      }
    }
    link.await_light();
    shutdown(to, SHUT_WR);
  });
  std::vector<char> buffer(1 << 16);
  for (long size = 1; size > 0;) {
    size = std::max(0L, recv(from, buffer.data(), buffer.size(), 0));
    const Clock::time_point sent = link.transmit(direction, size);
    in_flight.push({sent + seconds(link.one_way_s), {buffer.begin(), buffer.begin() + size}});
    std::this_thread::sleep_until(sent - seconds(kSendBufferS));
  }
}

sockaddr_in loopback(double port) {
  return {AF_INET, htons(static_cast<uint16_t>(port)), {htonl(INADDR_LOOPBACK)}, {}};
}

void enable(int socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, &on, sizeof on);
}

void relay(int client, sockaddr_in target, Link& link) {
  link.add(client);
  link.await_light();
  const int server = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(server, reinterpret_cast<sockaddr*>(&target), sizeof target) == 0) {
    link.add(server);
    enable(client, IPPROTO_TCP, TCP_NODELAY);
    enable(server, IPPROTO_TCP, TCP_NODELAY);
    const std::jthread replies([&] { pump(server, client, link, link.down); });
    pump(client, server, link, link.up);
  }
  link.close_and_remove(client);
  link.close_and_remove(server);
}

void obey_stdin(Link& link) {
  for (std::array<char, 256> line{}; std::fgets(line.data(), line.size(), stdin) != nullptr;) {
    double first = 0;
    double second = 0;
    std::string command;
    std::istringstream words(line.data());
    words >> command;
    if (command == "cut") {
      link.cut();
    } else if (command == "blackout" && words >> first) {
      link.dark_until = Clock::now() + seconds(first);
    } else if (std::istringstream(line.data()) >> first >> second) {
      link.set(first, second);
    } else {
      std::fprintf(stderr, "slow_link: not a command: %s", line.data());
      continue;
    }
    link.print_totals();
  }
}

struct Arguments {
  double listen_port;
  double target_port;
  double round_trip_ms;
  double megabits_per_s;
  bool control;
};

std::optional<Arguments> parse(int argc, char** argv) {
  const bool control = argc == 6 && std::string_view(argv[5]) == "--control";
  if (argc != 5 && !control) return {};
  bool valid = true;
  const auto number = [&](const char* word, double largest) {
    char* end = nullptr;
    const double value = std::strtod(word, &end);
    valid = valid && end != word && *end == '\0' && value >= 0 && value <= largest;
    return value;
  };
  const Arguments arguments{number(argv[1], 65535), number(argv[2], 65535), number(argv[3], 1e6),
                            number(argv[4], 1e9), control};
  return valid ? std::optional(arguments) : std::nullopt;
}

}  // namespace

int main(int argc, char** argv) {
  const std::optional<Arguments> arguments = parse(argc, argv);
  if (!arguments) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  Link link;
  link.set(arguments->round_trip_ms, arguments->megabits_per_s);
  prctl(PR_SET_TIMERSLACK, 1);  // The default of 50 us is a fifth of a short one-way delay.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGUSR1, SIGTERM, SIGINT}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  enable(listener, SOL_SOCKET, SO_REUSEADDR);
  sockaddr_in address = loopback(arguments->listen_port);
  if (bind(listener, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener, 64) != 0) {
    std::perror("slow_link");
    return 1;
  }
  std::thread([&] {
    for (int client = 0; (client = accept(listener, nullptr, nullptr)) >= 0;) {
      std::thread(relay, client, loopback(arguments->target_port), std::ref(link)).detach();
    }
  }).detach();
  if (arguments->control) std::thread(obey_stdin, std::ref(link)).detach();

  for (int number = SIGUSR1; number == SIGUSR1;) {
    sigwait(&signals, &number);
    link.print_totals();
  }
  std::_Exit(0);
}
