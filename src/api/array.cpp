#include <outboard/array.h>

#include "api/arrays/operations.h"
#include "api/arrays/transfer.h"
#include "api/barrier.h"

namespace outboard::api {
namespace {

using arrays::Array;

static_assert(static_cast<int>(Type::u16) == OUTBOARD_UINT16 &&
              static_cast<int>(Type::q3_k) == OUTBOARD_Q3_K &&
              static_cast<int>(arrays::Summary::argmin) == OUTBOARD_ARGMIN);

// In the order of the header's numbers.
constexpr auto kUnaryOperations = std::to_array<std::pair<Function, const char*>>({
    {Function::negate, "negative"},   {Function::abs, "abs"},
    {Function::square, "square"},     {Function::sqrt, "sqrt"},
    {Function::rsqrt, "rsqrt"},       {Function::reciprocal, "reciprocal"},
    {Function::exp, "exp"},           {Function::expm1, "expm1"},
    {Function::log, "log"},           {Function::log1p, "log1p"},
    {Function::sin, "sin"},           {Function::cos, "cos"},
    {Function::tanh, "tanh"},         {Function::erf, "erf"},
    {Function::floor, "floor"},       {Function::ceil, "ceil"},
    {Function::trunc, "trunc"},       {Function::round_even, "round"},
    {Function::relu, "relu"},         {Function::gelu_erf, "gelu"},
    {Function::gelu, "gelu"},         {Function::silu, "silu"},
    {Function::sigmoid, "sigmoid"},   {Function::elu, "elu"},
    {Function::softplus, "softplus"}, {Function::hard_swish, "hardswish"},
});
constexpr std::array kBinaryOperations = {Op::add,           Op::subtract, Op::multiply,
                                          Op::divide,        Op::power,    Op::maximum_or_nan,
                                          Op::minimum_or_nan};
static_assert(kUnaryOperations.size() == OUTBOARD_HARDSWISH + 1 &&
              kBinaryOperations.size() == OUTBOARD_MINIMUM + 1);

int32_t known_operation(int32_t number, size_t count) {
  require(number >= 0 && static_cast<size_t>(number) < count, "there is no operation {}", number);
  return number;
}

Type known_type(outboard_type number) {
  require(number >= 0 && number <= UINT8_MAX && is_known(static_cast<Type>(number)),
          "there is no type {}", number);
  return static_cast<Type>(number);
}

arrays::Dims dims_of(const int64_t* first, int32_t count, const char* name) {
  require(count >= 0 && count <= arrays::kMaxRank, "an array has 0 to {} dimensions, not {}",
          arrays::kMaxRank, count);
  const std::span dims = span_of(first, count, name);
  return {dims.begin(), dims.end()};
}

arrays::Arrangement arrangement_of(const outboard_layout* given) {
  const outboard_layout& layout = non_null(given, "layout");
  const arrays::Dims shape = dims_of(layout.shape, layout.rank, "shape");
  arrays::check_shape(shape);
  return {known_type(layout.type), shape,
          layout.strides != nullptr ? dims_of(layout.strides, layout.rank, "strides")
                                    : arrays::dense_strides(shape)};
}

std::shared_ptr<arrays::Queue> queue_of(outboard_device device) {
  return find_handle<arrays::Queue>(device.id);
}

std::shared_ptr<const Array> array_of(outboard_array handle) {
  std::shared_ptr<const Array> array = find_handle<Array>(handle.id);
  array->queue->require_open();
  return array;
}

std::shared_ptr<const Array> optional_array(outboard_array handle) {
  return handle.id != 0 ? array_of(handle) : nullptr;
}

template <typename Make>
outboard_status give_array(outboard_array* result, const Make& make) {
  return guarded([&] {
    outboard_array& handle = non_null(result, "result");
    handle.id = add_handle(std::make_shared<Array>(make()));
  });
}

}  // namespace

OUTBOARD_API outboard_status outboard_array_upload(outboard_device device,
                                                   const outboard_layout* layout, const void* data,
                                                   outboard_array* result) {
  return give_array(result, [&] {
    return upload(queue_of(device), arrangement_of(layout), static_cast<const std::byte*>(data));
  });
}

OUTBOARD_API outboard_status outboard_array_upload_weights(outboard_device device,
                                                           const outboard_layout* layout,
                                                           const void* data, outboard_type type,
                                                           outboard_array* result) {
  return give_array(result, [&] {
    return upload_weights(queue_of(device), arrangement_of(layout),
                          static_cast<const std::byte*>(data), known_type(type));
  });
}

OUTBOARD_API outboard_status outboard_array_scalar(outboard_device device, double value,
                                                   outboard_array* result) {
  return give_array(result, [&] { return scalar(queue_of(device), static_cast<float>(value)); });
}

OUTBOARD_API outboard_status outboard_array_to_device(outboard_array array, outboard_device device,
                                                      outboard_array* result) {
  return give_array(result, [&] { return to_queue(*array_of(array), queue_of(device)); });
}

OUTBOARD_API outboard_status outboard_array_free(outboard_array array) {
  return guarded([&] { take_handle<Array>(array.id); });
}

OUTBOARD_API outboard_status outboard_array_get_layout(outboard_array array,
                                                       outboard_layout* layout) {
  return guarded([&] {
    const auto found = find_handle<Array>(array.id);
    non_null(layout, "layout") = {static_cast<outboard_type>(found->type()), found->rank(),
                                  found->shape.data(), found->strides.data()};
  });
}

OUTBOARD_API outboard_status outboard_array_get_bytes(outboard_array array, size_t* bytes) {
  return guarded([&] {
    const auto found = find_handle<Array>(array.id);
    const TypeInfo& info = type_info(found->type());
    non_null(bytes, "bytes") = found->elements() / info.block_elements * info.block_bytes;
  });
}

OUTBOARD_API outboard_status outboard_array_evaluate(const outboard_array* arrays, size_t count) {
  return guarded([&] {
    std::vector<Array> found;
    for (const outboard_array array : span_of(arrays, count, "arrays"))
      found.push_back(*array_of(array));
    evaluate(found);
  });
}

OUTBOARD_API outboard_status outboard_array_download(outboard_array array, void* data,
                                                     size_t bytes) {
  return guarded(
      [&] { download(*array_of(array), span_of(static_cast<std::byte*>(data), bytes, "data")); });
}

OUTBOARD_API outboard_status outboard_array_borrow(outboard_device device,
                                                   const outboard_layout* layout, void* address,
                                                   void (*release)(void* context), void* context,
                                                   outboard_array* result) {
  return guarded([&] {
    const Memory memory(static_cast<std::byte*>(address), [=](std::byte* /*address*/) {
      if (release != nullptr) release(context);
    });
    outboard_array& handle = non_null(result, "result");
    handle.id = add_handle(
        std::make_shared<Array>(borrow(queue_of(device), arrangement_of(layout), memory)));
  });
}

OUTBOARD_API outboard_status outboard_array_lend(outboard_array array, intptr_t stream,
                                                 void** address) {
  return guarded([&] {
    void*& result = non_null(address, "address");
    std::optional<NativeStream> waiting;
    if (stream != OUTBOARD_NO_STREAM) waiting = static_cast<NativeStream>(stream);
    result = lend(*array_of(array), waiting);
  });
}

OUTBOARD_API outboard_status outboard_reshape(outboard_array x, const int64_t* shape, int32_t rank,
                                              outboard_array* result) {
  return give_array(result, [&] { return reshape(*array_of(x), dims_of(shape, rank, "shape")); });
}

OUTBOARD_API outboard_status outboard_transpose(outboard_array x, const int64_t* axes, int32_t rank,
                                                outboard_array* result) {
  return give_array(result, [&] { return transpose(*array_of(x), dims_of(axes, rank, "axes")); });
}

OUTBOARD_API outboard_status outboard_cast(outboard_array x, outboard_type type,
                                           outboard_array* result) {
  return give_array(result, [&] { return cast(*array_of(x), known_type(type)); });
}

OUTBOARD_API outboard_status outboard_copy(outboard_array x, outboard_array* result) {
  return give_array(result, [&] { return copy(*array_of(x)); });
}

OUTBOARD_API outboard_status outboard_unary(outboard_unary_operation operation, outboard_array x,
                                            outboard_array* result) {
  return give_array(result, [&] {
    const auto [function, name] =
        kUnaryOperations[known_operation(operation, kUnaryOperations.size())];
    return unary(function, *array_of(x), name);
  });
}

OUTBOARD_API outboard_status outboard_binary(outboard_binary_operation operation,
                                             outboard_array left, outboard_array right,
                                             outboard_array* result) {
  return give_array(result, [&] {
    return binary(kBinaryOperations[known_operation(operation, kBinaryOperations.size())],
                  *array_of(left), *array_of(right));
  });
}

OUTBOARD_API outboard_status outboard_reduce(outboard_reduction reduction, outboard_array x,
                                             const int64_t* axes, int32_t axis_count,
                                             int32_t keep_axes, outboard_array* result) {
  return give_array(result, [&] {
    const auto summary =
        static_cast<arrays::Summary>(known_operation(reduction, OUTBOARD_ARGMIN + 1));
    if (axis_count == OUTBOARD_ALL_AXES) return reduce(summary, *array_of(x), {}, keep_axes != 0);
    return reduce(summary, *array_of(x), dims_of(axes, axis_count, "axes"), keep_axes != 0);
  });
}

OUTBOARD_API outboard_status outboard_softmax(outboard_array x, int64_t axis,
                                              outboard_array* result) {
  return give_array(result, [&] { return softmax(*array_of(x), axis); });
}

OUTBOARD_API outboard_status outboard_layer_norm(outboard_array x, outboard_array weight,
                                                 outboard_array bias, double epsilon,
                                                 outboard_array* result) {
  return give_array(result, [&] {
    return normalise(Op::layer_norm, *array_of(x), optional_array(weight).get(),
                     optional_array(bias).get(), static_cast<float>(epsilon));
  });
}

OUTBOARD_API outboard_status outboard_rms_norm(outboard_array x, outboard_array weight,
                                               double epsilon, outboard_array* result) {
  return give_array(result, [&] {
    return normalise(Op::rms_norm, *array_of(x), optional_array(weight).get(), nullptr,
                     static_cast<float>(epsilon));
  });
}

OUTBOARD_API outboard_status outboard_matmul(outboard_array left, outboard_array right,
                                             outboard_array* result) {
  return give_array(result, [&] { return matmul(*array_of(left), *array_of(right)); });
}

OUTBOARD_API outboard_status outboard_attention(outboard_array query, outboard_array key,
                                                outboard_array value,
                                                const outboard_attention_options* options,
                                                outboard_array* result) {
  return give_array(result, [&] {
    const outboard_attention_options given = read_options(options);
    const auto mask = optional_array(given.mask);
    arrays::AttentionOptions how{
        .mask = mask.get(), .causal = given.causal != 0, .past = given.past};
    if (given.scale != nullptr) how.scale = static_cast<float>(*given.scale);
    return attention(*array_of(query), *array_of(key), *array_of(value), how);
  });
}

}  // namespace outboard::api
