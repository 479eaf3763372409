// The yardstick for `outboard matmul-server`: a server that works as the old ones do, with float32
// weights, SGEMM and blocking copies from ordinary memory. Unlike them it sets TCP_NODELAY, replies
// in one write and reuses its buffers. It speaks the rocm dialect with F32 weights, on loopback, to
// one client at a time. matmul_round_trips.py builds it: nvcc -O2 matmul_baseline.cpp -lcublas
#include <arpa/inet.h>
#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr uint32_t kMagic = 0x564B4D54;
constexpr uint32_t kDone = 0;
constexpr uint32_t kNoWeights = 2;

struct Request {
  uint32_t magic, m, n, k, type, a_only;
  uint64_t key;
};

struct Reply {
  uint32_t magic, status, m, n;
};

void check(bool succeeded, const char* what) {
  if (!succeeded) throw std::runtime_error(std::string(what) + " failed");
}

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

class DeviceFloats {
 public:
  DeviceFloats() = default;
  ~DeviceFloats() { cudaFree(data_); }
  DeviceFloats(const DeviceFloats&) = delete;
  DeviceFloats& operator=(const DeviceFloats&) = delete;

  float* data() const { return static_cast<float*>(data_); }
  size_t bytes() const { return bytes_; }

  void reserve(size_t bytes) {
    if (bytes <= bytes_) return;
    check(cudaFree(data_));
    data_ = nullptr;
    check(cudaMalloc(&data_, bytes));
    bytes_ = bytes;
  }

 private:
  void* data_ = nullptr;
  size_t bytes_ = 0;
};

class Client {
 public:
  Client(int socket, cublasHandle_t blas) : socket_(socket), blas_(blas) {}

  void serve() {
    for (Request request{}; receive(&request, sizeof request);) {
      check(request.magic == kMagic && request.type == 0, "reading an F32 request");
      upload(a_, sizeof(float) * request.m * request.k);
      const size_t weight_bytes = sizeof(float) * request.n * request.k;
      DeviceFloats& weights = weights_[request.key];
      if (request.a_only == 0) upload(weights, weight_bytes);
      if (weights.bytes() < weight_bytes) {
        reply(request, kNoWeights, 0);
        continue;
      }
      const size_t result_bytes = sizeof(float) * request.m * request.n;
      c_.reserve(result_bytes);
      multiply(request, weights);
      reply(request, kDone, result_bytes);
    }
  }

 private:
  bool receive(void* to, size_t bytes) const {
    for (size_t done = 0; done < bytes;) {
      const ssize_t got = recv(socket_, static_cast<char*>(to) + done, bytes - done, MSG_WAITALL);
      if (got <= 0) return false;
      done += got;
    }
    return true;
  }

  char* host(size_t bytes) {
    if (host_.size() < bytes) host_.resize(bytes);
    return host_.data();
  }

  void upload(DeviceFloats& to, size_t bytes) {
    check(receive(host(bytes), bytes), "receiving a matrix");
    to.reserve(bytes);
    check(cudaMemcpy(to.data(), host_.data(), bytes, cudaMemcpyHostToDevice));
  }

  // cuBLAS counts by columns, so it sees every matrix transposed.
  void multiply(const Request& request, const DeviceFloats& weights) {
    const float one = 1;
    const float zero = 0;
    const auto m = static_cast<int>(request.m);
    const auto n = static_cast<int>(request.n);
    const auto k = static_cast<int>(request.k);
    check(cublasSgemm(blas_, CUBLAS_OP_T, CUBLAS_OP_N, n, m, k, &one, weights.data(), k, a_.data(),
                      k, &zero, c_.data(), n) == CUBLAS_STATUS_SUCCESS,
          "SGEMM");
  }

  void reply(const Request& request, uint32_t status, size_t result_bytes) {
    const Reply header{kMagic, status, request.m, request.n};
    const size_t bytes = sizeof header + result_bytes;
    char* message = host(bytes);
    std::memcpy(message, &header, sizeof header);
    check(cudaMemcpy(message + sizeof header, c_.data(), result_bytes, cudaMemcpyDeviceToHost));
    for (size_t done = 0; done < bytes;) {
      const ssize_t sent = send(socket_, message + done, bytes - done, MSG_NOSIGNAL);
      check(sent > 0, "sending a reply");
      done += sent;
    }
  }

  int socket_;
  cublasHandle_t blas_;
  std::vector<char> host_;
  DeviceFloats a_;
  DeviceFloats c_;
  std::map<uint64_t, DeviceFloats> weights_;
};

int listen_on_loopback(uint16_t port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  check(bind(listener, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 &&
            listen(listener, 1) == 0,
        "listening");
  return listener;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fprintf(stderr, "usage: matmul_baseline PORT\n");
    return 2;
  }
  cublasHandle_t blas = nullptr;
  check(cublasCreate(&blas) == CUBLAS_STATUS_SUCCESS, "starting cuBLAS");
  const int listener = listen_on_loopback(static_cast<uint16_t>(std::stoi(argv[1])));
  while (true) {
    const int socket = accept(listener, nullptr, nullptr);
    const int on = 1;
    check(socket >= 0 && setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0,
          "accepting a client");
    Client(socket, blas).serve();
    close(socket);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "matmul_baseline: %s\n", error.what());
  return 1;
}
