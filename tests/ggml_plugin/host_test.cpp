// Our declarations against a real ggml, and the library as a host meets it.
#include <cstddef>

#include "ggml_plugin/fixture.h"

namespace outboard::plugin {
namespace {

#define SAME_FIELD(Ours, our_field, Theirs, their_field)                      \
  static_assert(offsetof(Ours, our_field) == offsetof(Theirs, their_field) && \
                sizeof(Ours::our_field) == sizeof(Theirs::their_field))

// NOLINTBEGIN(bugprone-sizeof-expression): some of the fields are pointers
SAME_FIELD(ggml::Tensor, type, ggml_tensor, type);
SAME_FIELD(ggml::Tensor, buffer, ggml_tensor, buffer);
SAME_FIELD(ggml::Tensor, shape, ggml_tensor, ne);
SAME_FIELD(ggml::Tensor, strides, ggml_tensor, nb);
SAME_FIELD(ggml::Tensor, op, ggml_tensor, op);
SAME_FIELD(ggml::Tensor, parameters, ggml_tensor, op_params);
SAME_FIELD(ggml::Tensor, flags, ggml_tensor, flags);
SAME_FIELD(ggml::Tensor, sources, ggml_tensor, src);
SAME_FIELD(ggml::Tensor, view_of, ggml_tensor, view_src);
SAME_FIELD(ggml::Tensor, view_offset, ggml_tensor, view_offs);
SAME_FIELD(ggml::Tensor, data, ggml_tensor, data);
SAME_FIELD(ggml::Tensor, name, ggml_tensor, name);
// NOLINTEND(bugprone-sizeof-expression)
static_assert(sizeof(ggml::DeviceProperties) == sizeof(ggml_backend_dev_props));
static_assert(ggml::kOutputFlag == GGML_TENSOR_FLAG_OUTPUT);
static_assert(static_cast<int>(ggml::Usage::weights) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
static_assert(static_cast<int>(ggml::Usage::compute) == GGML_BACKEND_BUFFER_USAGE_COMPUTE);
static_assert(static_cast<int>(ggml::Status::failed) == GGML_STATUS_FAILED);

using Tables = PluginTest;

TEST_F(Tables, DescribeTheDevice) {
  ggml_backend_dev_props properties;
  ggml_backend_dev_get_props(device(), &properties);
  EXPECT_STREQ(properties.name, "Outboard0");
  EXPECT_TRUE(std::string_view(properties.description).ends_with(" at somewhere"));
  EXPECT_EQ(properties.type, GGML_BACKEND_DEVICE_TYPE_GPU);
  EXPECT_GT(properties.memory_free, 0U);
  EXPECT_GE(properties.memory_total, properties.memory_free);
  EXPECT_EQ(properties.device_id, nullptr);
  EXPECT_TRUE(properties.caps.async);
  EXPECT_FALSE(properties.caps.host_buffer || properties.caps.buffer_from_host_ptr ||
               properties.caps.events);
  EXPECT_FALSE(ggml_backend_dev_offload_op(
      device(), ggml_mul_mat(context.get(), floats(32, 32), floats(32, 512))));
}

TEST_F(Tables, LinkTheObjectsToEachOther) {
  ggml_backend_buffer_type_t type = ggml_backend_dev_buffer_type(device());
  EXPECT_EQ(ggml_backend_get_device(backend.get()), device());
  EXPECT_EQ(ggml_backend_buft_get_device(type), device());
  EXPECT_EQ(ggml_backend_buft_get_alignment(type), 256U);
  EXPECT_FALSE(ggml_backend_buft_is_host(type));
  EXPECT_TRUE(ggml_backend_dev_supports_buft(device(), type));
  EXPECT_FALSE(ggml_backend_dev_supports_buft(device(), ggml_backend_cpu_buffer_type()));

  const ggml_backend_buffer_ptr buffer(ggml_backend_buft_alloc_buffer(type, 1000));
  EXPECT_EQ(ggml_backend_buffer_get_type(buffer.get()), type);
  EXPECT_EQ(ggml_backend_buffer_get_size(buffer.get()), 1000U);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(ggml_backend_buffer_get_base(buffer.get())) % 256, 0U);
}

TEST(HostCheck, RefusesALibraryThatIsNotGgml) {
  void* library = dlopen("libm.so.6", RTLD_LAZY);
  ASSERT_NE(library, nullptr);
  EXPECT_THROW(Host{library}, Error);
  dlclose(library);
}

// The library opens its devices once in a process, so each of these tests starts its own.
class LoadedPlugin : public testing::Test {
 protected:
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  static ggml_backend_reg_t load(const char* devices) {
    setenv("OUTBOARD_DEVICE", devices, 1);
    return ggml_backend_load(OUTBOARD_PLUGIN);
  }

  [[noreturn]] static void list_devices(const char* devices) {
    ggml_backend_reg_t registry = load(devices);
    if (registry == nullptr) std::exit(3);
    for (size_t i = 0; i < ggml_backend_reg_dev_count(registry); ++i) {
      ggml_backend_dev_t device = ggml_backend_reg_dev_get(registry, i);
      if (ggml_backend_dev_backend_reg(device) != registry) std::exit(4);
      std::fprintf(stderr, "[%s]", ggml_backend_dev_name(device));
    }
    std::exit(0);
  }

  // The row id is found to be out of range only by the read, which cannot say so.
  [[noreturn]] static void read_a_missing_row() {
    ggml_backend_t backend =
        ggml_backend_dev_init(ggml_backend_reg_dev_get(load("cpu"), 0), nullptr);
    const ggml_context_ptr context = new_context();
    ggml_tensor* id = ggml_new_tensor_1d(context.get(), GGML_TYPE_I32, 1);
    ggml_tensor* row =
        ggml_get_rows(context.get(), ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, 4, 4), id);
    ggml_backend_buffer_clear(ggml_backend_alloc_ctx_tensors(context.get(), backend), 1);
    ggml_backend_graph_compute(backend, graph_of(context.get(), row));
    get_floats(row);
    std::exit(0);
  }
};

TEST_F(LoadedPlugin, OffersADeviceForEachName) {
  EXPECT_EXIT(list_devices("cpu,cpu"), testing::ExitedWithCode(0), R"(\[Outboard0]\[Outboard1]$)");
}

TEST_F(LoadedPlugin, OffersNoDeviceIfOneIsMissing) {
  EXPECT_EXIT(list_devices("cpu,gpu:99"), testing::ExitedWithCode(3), "no device for this program");
}

TEST_F(LoadedPlugin, DoesNotLetAnUnnoticedFailureExitWithZero) {
  EXPECT_EXIT(read_a_missing_row(), testing::ExitedWithCode(1), "results are not valid");
}

}  // namespace
}  // namespace outboard::plugin
