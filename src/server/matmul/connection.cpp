#include "server/matmul/connection.h"

#include <utility>

#include "base/log.h"

namespace outboard::matmul {
namespace {

using namespace std::chrono_literals;
using wire::Clock;

// A client's next product comes within the GPU's spin. A CPU device has better uses for the core.
constexpr auto kGpuSpin = 3ms;
constexpr auto kCpuSpin = 50us;
constexpr auto kShrinkAfterIdle = 10s;
constexpr auto kReportInterval = 1min;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

bool ends_workspace(ErrorCode code) {
  return code == ErrorCode::device_failure || code == ErrorCode::link_failure ||
         code == ErrorCode::protocol;
}

}  // namespace

std::shared_ptr<Multiplier> Service::open_multiplier() const {
  return std::make_shared<Multiplier>(open_workspace_(), options_.float32);
}

void Service::count(const Counters& request) {
  {
    const std::lock_guard lock(mutex_);
    totals_ += request;
    if (Clock::now() - last_logged_ < kReportInterval) return;
    last_logged_ = Clock::now();
  }
  log::info("matmul totals: {}", report().summary());
}

Report Service::report() const {
  Report report = cache_.report();
  const std::lock_guard lock(mutex_);
  report.counters = totals_;
  return report;
}

Connection::Connection(wire::TcpListener::Accepted accepted, Dialect dialect, Service& service)
    : service_(service),
      dialect_(dialect),
      client_(service.number_client()),
      peer_(accepted.peer.text()),
      socket_(std::move(accepted.stream), service.options().stall_timeout),
      thread_([this] { run(); }) {}

Connection::~Connection() {
  interrupt();
  thread_.join();
}

void Connection::interrupt() {
  interrupted_ = true;
  socket_.interrupt();
}

void Connection::run() noexcept {
  log::info("matmul client {} joined from {} ({})", client_, peer_, name_of(dialect_));
  try {
    for (bool in_step = true; in_step && await_header();) {
      in_step = answer();
      Counters& request = exchange_.counters;
      request.bytes_received = socket_.bytes_received() - counters_.bytes_received;
      request.bytes_sent = socket_.bytes_sent() - counters_.bytes_sent;
      counters_ += request;
      service_.count(request);
      if (!in_step) socket_.linger();
    }
  } catch (const std::exception& error) {
    if (!interrupted_) log::warn("dropping matmul client {}: {}", client_, error.what());
  }
  close_workspace();
  log::info("matmul client {} left: {}", client_, counters_.summary());
  finished_ = true;
  socket_.interrupt();
}

// Returns false when the client has gone. Between requests it may stay silent for ever.
bool Connection::await_header() {
  exchange_ = {};
  const std::span bytes = std::as_writable_bytes(std::span(&exchange_.header, 1));
  size_t received = 0;
  try {
    received = socket_.receive_some(bytes, kShrinkAfterIdle);
    if (received == 0 && multiplier_) multiplier_->shrink();
  } catch (const ClientLost&) {
    return false;
  } catch (const Error& error) {
    log::warn("matmul client {} lost its device: {}", client_, error.what());
    close_workspace();
  }
  try {
    while (received == 0) received = socket_.receive_some(bytes, 1h);
  } catch (const ClientLost&) {
    return false;
  }
  socket_.begin_request();
  socket_.receive(bytes.subspan(received));
  exchange_.start = Clock::now();
  return !interrupted_;
}

// Returns false if there is no telling where the next request starts.
bool Connection::answer() {
  Counters& counters = exchange_.counters;
  counters.requests = 1;
  Request request;
  try {
    request = decode(exchange_.header, dialect_, service_.options().max_request_bytes);
  } catch (const Error& error) {
    log::warn("dropping matmul client {}: {}", client_, error.what());
    counters.refusals = 1;
    reply(Status::refused);
    return false;
  }
  exchange_.unread_bytes = request.body_bytes;
  const Status status = compute_or_refuse(request);
  if (status == Status::done) {
    ++(request.has_weights ? counters.uploads : counters.hits);
  } else {
    ++(status == Status::no_weights ? counters.misses : counters.refusals);
    socket_.skip(exchange_.unread_bytes);
    if (exchange_.unread_bytes > 0) counters.receive_ms = milliseconds_since(exchange_.start);
    reply(status);
  }
  counters.total_ms = milliseconds_since(exchange_.start);
  try {
    if (status == Status::done) counters.gpu_ms = 1000 * multiplier_->last_product_seconds();
  } catch (const Error& error) {
    // The client has its answer. If the device has gone since, its next request will say so.
    log::debug("no time for matmul client {}'s product: {}", client_, error.what());
  }
  return true;
}

Status Connection::compute_or_refuse(const Request& request) try {
  return compute(request);
} catch (const Error& error) {
  if (exchange_.reply_begun) throw;
  log::warn("refusing matmul client {}: {}", client_, error.what());
  recover(request, error.code());
  return error.code() == ErrorCode::out_of_memory ? Status::out_of_memory : Status::refused;
} catch (const std::bad_alloc&) {
  if (exchange_.reply_begun) throw;
  log::warn("refusing matmul client {}: the host is out of memory", client_);
  recover(request, ErrorCode::out_of_memory);
  return Status::out_of_memory;
}

// Sends the reply itself if it returns `done`.
Status Connection::compute(const Request& request) {
  WeightCache& cache = service_.cache();
  const WeightCache::Key key{client_, request.key};
  // Even an upload that fails replaces the entry: the client no longer means the old weights.
  if (request.has_weights && request.uses_cache) cache.forget(key);
  require(!request.a.empty() && !request.c.empty(), "M, N and K must not be zero");
  require(std::cmp_less_equal(request.c.span_bytes(), service_.options().max_request_bytes),
          "a result of {} x {} is over the size limit", request.c.rows(), request.c.columns());
  if (!request.has_weights && !(request.uses_cache && cache.find(key, request.weights))) {
    return Status::no_weights;
  }

  if (!multiplier_) {
    multiplier_ = service_.open_multiplier();
    socket_.set_spin(multiplier_->device_kind() == DeviceKind::cpu ? kCpuSpin : kGpuSpin);
  }
  make_room(request);
  const ByteSource body = [this](std::span<std::byte> piece) { receive_body(piece); };
  multiplier_->load_activations(request, body);
  // Cached weights were not held on to while A arrived, which may have taken long.
  SharedWeights weights = request.has_weights ? multiplier_->load_weights(request, body)
                                              : cache.find(key, request.weights);
  if (!weights) return Status::no_weights;
  multiplier_->multiply(request, *weights);
  // Only now, so that an upload which never ends takes no place in the cache.
  if (request.has_weights && request.uses_cache) {
    exchange_.counters.evictions += cache.keep(key, std::move(weights));
  }
  weights.reset();
  multiplier_->read_result(request, [this](std::span<const std::byte> piece) {
    exchange_.reply_begun ? socket_.send(piece) : reply(Status::done, piece);
  });
  return Status::done;
}

// The device may be smaller than the cache, or shared. Nothing is evicted for a request that would
// not fit anyway.
void Connection::make_room(const Request& request) {
  const uint64_t needed = multiplier_->bytes_needed(request);
  if (needed == 0) return;
  WeightCache& cache = service_.cache();
  uint64_t free = multiplier_->free_bytes();
  if (needed > free + cache.report().cached_bytes) return;
  for (; free < needed && cache.evict_oldest(); free = multiplier_->free_bytes()) {
    ++exchange_.counters.evictions;
  }
}

// A remote workspace reports failures late, so the request's weights and plan may not exist. After
// the loss of a device the next upload opens it again, and status 2 brings the weights back.
void Connection::recover(const Request& request, ErrorCode code) {
  if (request.has_weights && request.uses_cache) service_.cache().forget({client_, request.key});
  try {
    if (multiplier_ && !ends_workspace(code)) multiplier_->shrink();
  } catch (const Error& error) {
    code = error.code();
  }
  if (ends_workspace(code)) close_workspace();
}

void Connection::close_workspace() {
  service_.cache().forget_client(client_);
  multiplier_.reset();
}

void Connection::receive_body(std::span<std::byte> piece) {
  socket_.receive(piece);
  exchange_.unread_bytes -= piece.size();
  exchange_.counters.receive_ms = milliseconds_since(exchange_.start);
}

void Connection::reply(Status status, std::span<const std::byte> first_piece) {
  const ReplyHeader header{kMagic, status, exchange_.header.m, exchange_.header.n};
  exchange_.reply_begun = true;
  socket_.send(std::as_bytes(std::span(&header, 1)), first_piece);
}

}  // namespace outboard::matmul
