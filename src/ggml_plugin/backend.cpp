#include "ggml_plugin/backend.h"

#include <initializer_list>
#include <utility>

#include "base/error.h"

namespace outboard::plugin {
namespace {

// ggml adds entries in the middle of its tables, not always with a new version number. Each came
// with a public function, so a host has the entry if it exports that function.
constexpr const char* kStridedCopies = "ggml_backend_tensor_set_2d";
constexpr const char* kBatchedCopies = "ggml_backend_tensor_set_n";
constexpr const char* kBatchedAllocation = "ggml_backend_buft_alloc_buffer_n";

struct Entry {
  // NOLINTBEGIN(google-explicit-constructor)
  template <typename Pointee>
  Entry(Pointee* pointer, const char* only_with = nullptr)
      : word(reinterpret_cast<void*>(pointer)), condition(only_with) {}
  Entry(std::nullptr_t, const char* only_with = nullptr) : condition(only_with) {}
  // NOLINTEND(google-explicit-constructor)

  void* word = nullptr;
  const char* condition;
};

// Returns how many of the entries this host has.
size_t lay_out(const Host& host, Words& words, std::initializer_list<Entry> entries) {
  size_t count = 0;
  for (const Entry& entry : entries) {
    if (entry.condition == nullptr || host.exports(entry.condition)) words.at(count++) = entry.word;
  }
  return count;
}

// Any 16 bytes of our own: ggml tells back ends apart by them.
std::array<uint8_t, 16> guid = {0x6f, 0x75, 0x74, 0x62, 0x6f, 0x61, 0x72, 0x64,
                                0x9c, 0x41, 0x4e, 0xd7, 0xa3, 0x58, 0x0b, 0xe2};

// A buffer's functions get nothing but the buffer, and where its context lies depends on the host.
const Host* buffer_host = nullptr;

Allocation& allocation(const ggml::Buffer* buffer) {
  return *static_cast<Allocation*>(buffer_host->context_of(buffer));
}

Session& session(const ggml::Buffer* buffer) { return allocation(buffer).session; }
Session& session(const Object* object) { return object->device->session(); }

template <typename Owner>
void write(Owner* owner, const ggml::Tensor* tensor, const std::byte* data, size_t offset,
           size_t bytes) {
  if (bytes > 0) session(owner).write(*tensor, offset, {data, bytes});
}

void free_buffer(ggml::Buffer* buffer) {
  session(buffer).free(std::unique_ptr<Allocation>(&allocation(buffer)));
}

void* base_address(ggml::Buffer* /*buffer*/) {
  return reinterpret_cast<void*>(kBaseAddress);  // NOLINT(performance-no-int-to-ptr)
}

void fill(ggml::Buffer* buffer, const ggml::Tensor* tensor, uint8_t value, size_t offset,
          size_t bytes) {
  session(buffer).fill(*tensor, offset, bytes, value);
}

void read(ggml::Buffer* buffer, const ggml::Tensor* tensor, std::byte* data, size_t offset,
          size_t bytes) {
  session(buffer).read(*tensor, offset, {data, bytes});
}

// ggml's own fallbacks for these two would wait for each piece.
void read_strided(ggml::Buffer* buffer, const ggml::Tensor* tensor, std::byte* data, size_t offset,
                  size_t bytes, size_t count, size_t tensor_stride, size_t data_stride) {
  for (size_t i = 0; i < count; ++i) {
    session(buffer).start_read(*tensor, offset + i * tensor_stride,
                               {data + i * data_stride, bytes});
  }
  session(buffer).finish_reads();
}

void read_batch(ggml::Buffer* buffer, const ggml::Tensor* const* tensors, std::byte* const* data,
                const size_t* offsets, const size_t* sizes, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    session(buffer).start_read(*tensors[i], offsets[i], {data[i], sizes[i]});
  }
  session(buffer).finish_reads();
}

bool copy(ggml::Buffer* buffer, const ggml::Tensor* from, const ggml::Tensor* to) {
  return session(buffer).copy(*to, *from);
}

void clear(ggml::Buffer* buffer, uint8_t value) {
  session(buffer).clear(allocation(buffer), value);
}

size_t alignment(Object* /*buffer_type*/) { return kTensorAlignment; }

void start_read(Object* backend, const ggml::Tensor* tensor, std::byte* data, size_t offset,
                size_t bytes) {
  session(backend).start_read(*tensor, offset, {data, bytes});
}

// Calls take effect in order, so only a read can show whether earlier ones have.
void synchronize(Object* backend) { session(backend).finish_reads(); }

void close_backend(Object* backend) {
  synchronize(backend);
  delete backend;
}

ggml::Status compute(Object* backend, const ggml::Graph* graph) {
  return session(backend).compute(*graph) ? ggml::Status::success : ggml::Status::failed;
}

void memory(Object* device, size_t* free_bytes, size_t* total_bytes) {
  const MemoryReport report = session(device).memory();
  *free_bytes = report.free_bytes;
  *total_bytes = report.total_bytes;
}

ggml::DeviceType device_type(Object* /*device*/) { return ggml::DeviceType::gpu; }

bool supports_op(Object* device, const ggml::Tensor* node) {
  return session(device).supports(*node);
}

}  // namespace

// The entries that need more of a device than its session.
struct Entries {
  static const char* name(Object* object) { return object->device->name_.c_str(); }
  static const char* description(Object* object) { return object->device->description_.c_str(); }
  static Object* open_backend(Object* device, const char* /*options*/) {
    return new Object(device->device->backend_);
  }
  static Object* buffer_type(Object* device) { return &device->device->buffer_type_; }
  static bool supports_buffer_type(Object* device, Object* type) {
    return type == buffer_type(device);
  }

  static void properties(Object* device, ggml::DeviceProperties* properties) {
    *properties = {.name = name(device),
                   .description = description(device),
                   .type = device_type(device),
                   .asynchronous = true,
                   .mapped_files = true};
    memory(device, &properties->free_bytes, &properties->total_bytes);
  }

  static ggml::Buffer* allocate(Object* type, size_t bytes) {
    std::unique_ptr<Allocation> made = session(type).allocate(bytes);
    if (!made) return nullptr;
    return buffer_host->make_buffer(type, type->device->buffer_table_, made.release(), bytes);
  }
};

Device::Device(std::string name, const std::string& source, std::unique_ptr<Workspace> workspace,
               const Host& host, void* registry, LogitPrecision logits)
    : device_{.device = this},
      buffer_type_{.device = this},
      backend_{.device = this},
      session_(source, std::move(workspace), host, &buffer_type_, logits),
      name_(std::move(name)),
      description_(fmt::format("{} at {}", session_.device().description, source)) {
  buffer_host = &host;
  const size_t buffer_entries = lay_out(host, buffer_table_,
                                        {
                                            free_buffer,
                                            base_address,
                                            nullptr,  // init_tensor
                                            fill,
                                            write<ggml::Buffer>,
                                            read,
                                            {nullptr, kStridedCopies},  // set_tensor_2d
                                            {read_strided, kStridedCopies},
                                            copy,
                                            clear,
                                            nullptr,                    // reset
                                            {nullptr, kBatchedCopies},  // set_tensor_n
                                            {read_batch, kBatchedCopies},
                                            {nullptr, kBatchedCopies},  // cpy_tensor_n
                                        });
  if (buffer_entries != host.buffer_entries()) {
    fail(ErrorCode::unsupported,
         "this program's ggml is newer than this version of Outboard: its buffers have {} "
         "functions, not {}",
         host.buffer_entries(), buffer_entries);
  }
  lay_out(host, buffer_type_.words,
          {
              Entries::name,
              Entries::allocate,
              {nullptr, kBatchedAllocation},  // alloc_buffer_n
              alignment,
              nullptr,                        // get_max_size
              nullptr,                        // get_alloc_size
              {nullptr, kBatchedAllocation},  // get_alloc_size_n
              nullptr,                        // is_host
              &device_,
          });
  lay_out(host, backend_.words,
          {
              guid.data(),
              Entries::name,
              close_backend,
              write<Object>,
              start_read,
              {nullptr, kStridedCopies},  // set_tensor_2d_async
              {nullptr, kStridedCopies},  // get_tensor_2d_async
              nullptr,                    // cpy_tensor_async: the plain copy does not wait either
              synchronize,
              nullptr,  // graph_plan_create
              nullptr,  // graph_plan_free
              nullptr,  // graph_plan_update
              nullptr,  // graph_plan_compute
              compute,
              nullptr,  // event_record
              nullptr,  // event_wait
              nullptr,  // graph_optimize
              &device_,
          });
  lay_out(
      host, device_.words,
      {
          Entries::name,
          Entries::description,
          memory,
          device_type,
          Entries::properties,
          Entries::open_backend,
          Entries::buffer_type,
          nullptr,  // get_host_buffer_type
          nullptr,  // buffer_from_host_ptr
          supports_op,
          Entries::supports_buffer_type,
          nullptr,  // offload_op: weights kept on the client would be sent again for every batch
          nullptr,  // event_new
          nullptr,  // event_free
          nullptr,  // event_synchronize
          registry,
      });
}

int interface_version(const Host& host) { return host.exports(kBatchedAllocation) ? 3 : 2; }

}  // namespace outboard::plugin
