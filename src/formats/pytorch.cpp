// What `torch.save` writes: a pickle whose tensors are views of storages, which lie outside it.
#include <algorithm>
#include <functional>

#include "formats/file_kind.h"
#include "formats/mapped_file.h"
#include "formats/pickle.h"
#include "formats/readers.h"
#include "formats/scalar_types.h"
#include "formats/zip_archive.h"

namespace outboard::formats {
namespace {

using Kind = PickleValue::Kind;
using Storages = std::map<std::string, SharedBytes, std::less<>>;

constexpr std::string_view kRebuildTensor = "torch._utils._rebuild_tensor_v2";
constexpr std::string_view kRebuildParameter = "torch._utils._rebuild_parameter";

bool is_tensor_global(std::string_view name) {
  return name == kRebuildTensor || name == kRebuildParameter || name == "torch.Size" ||
         find_storage_class(name) != nullptr;
}

bool is_call_of(const PickleValue& value, std::string_view function) {
  return value.kind == Kind::call && value.item(0, Kind::global).text == function;
}

struct StorageId {
  const ScalarType* type;
  std::string_view key;
};

// ("storage", class, key, device, elements), and in a stream also a view, which is long obsolete.
StorageId storage_id(const PickleValue& reference) {
  constexpr size_t kLongestKey = 64;
  const PickleValue& id = reference.item(0, Kind::sequence);
  const StorageId found{find_storage_class(id.item(1, Kind::global).text),
                        id.item(2, Kind::text).text};
  const bool is_view = id.items.size() > 5 && id.items[5]->kind != Kind::other;
  require(found.type != nullptr && found.key.size() <= kLongestKey && !is_view,
          "the pickle refers to something that is no storage");
  return found;
}

Extents pickled_extents(const PickleValue& tuple) {
  Extents extents;
  for (const PickleValue* item : tuple.items) extents.push_back(item->as(Kind::integer).integer);
  return extents;
}

// Offset and strides count elements.
struct StorageView {
  int64_t offset;
  Extents shape;
  Extents strides;

  bool is_dense() const {
    int64_t expected = 1;
    for (size_t i = shape.size(); i-- > 0; expected *= shape[i]) {
      if (shape[i] != 1 && strides[i] != expected) return false;
    }
    return true;
  }

  int64_t last_element() const {
    int64_t last = offset;
    for (size_t i = 0; i < shape.size(); ++i) {
      require(strides[i] >= 0, "the stride {} is negative", strides[i]);
      last = checked_add(last, checked_multiply(shape[i] - 1, strides[i]));
    }
    return last;
  }

  int64_t position_of(int64_t element) const {
    int64_t position = offset;
    for (size_t i = shape.size(); i-- > 0; element /= shape[i]) {
      position += element % shape[i] * strides[i];
    }
    return position;
  }
};

class TensorCollector {
 public:
  TensorCollector(Storages storages, SizeAllowance allowance)
      : storages_(std::move(storages)), allowance_(allowance) {}

  TensorFile collect(const PickleValue& root) && {
    require(root.kind == Kind::dictionary, "the file holds no dictionary of tensors");
    const PickleValue* weights = weights_within(root);
    add_members(weights != nullptr ? *weights : root, "");
    return std::move(file_);
  }

 private:
  // These end cycles, and dictionaries that hold each other many times over.
  static constexpr size_t kLongestName = 512;
  static constexpr size_t kMostMembers = size_t{1} << 18;

  // Training programs keep the weights under one of these keys, beside their own state.
  static const PickleValue* weights_within(const PickleValue& root) {
    for (const char* key : {"params_ema", "params", "state_dict", "model"}) {
      for (size_t i = 0; i < root.items.size(); i += 2) {
        const PickleValue& value = *root.items[i + 1];
        if (root.items[i]->text == key && holds_a_call(value)) return &value;
      }
    }
    return nullptr;
  }

  static bool holds_a_call(const PickleValue& value) {
    return value.kind == Kind::dictionary && value.items.size() > 1 &&
           value.items[1]->kind == Kind::call;
  }

  void add_members(const PickleValue& dictionary, const std::string& prefix) {
    for (size_t i = 0; i < dictionary.items.size(); i += 2) {
      const PickleValue& key = *dictionary.items[i];
      const std::string name =
          prefix + (key.kind == Kind::integer ? std::to_string(key.integer) : key.text);
      require(name.size() <= kLongestName && ++members_ <= kMostMembers,
              "the pickle's dictionaries are too large or nested too deeply");
      const PickleValue* value = dictionary.items[i + 1];
      if (is_call_of(*value, kRebuildParameter)) value = &value->items[1]->item(0, Kind::call);
      if (value->kind == Kind::dictionary) add_members(*value, name + ".");
      if (!is_call_of(*value, kRebuildTensor)) continue;
      reading("tensor " + name, [&] { add_tensor(file_, name, rebuild(*value->items[1])); });
    }
  }

  // (storage, offset, shape, strides, requires_grad, hooks), and flags for a lazy negation.
  StoredTensor rebuild(const PickleValue& arguments) {
    const auto [type, key] = storage_id(arguments.item(0, Kind::reference));
    const StorageView view{arguments.item(1, Kind::integer).integer,
                           pickled_extents(arguments.item(2, Kind::sequence)),
                           pickled_extents(arguments.item(3, Kind::sequence))};
    require(arguments.items.size() <= 6 || arguments.items[6]->items.empty(),
            "negated and conjugated views are not supported");
    require(view.strides.size() == view.shape.size(), "its shape and strides differ in length");
    const int64_t size = type->bytes_of(view.shape);
    if (size == 0) return type->tensor(view.shape, {});

    const auto found = storages_.find(key);
    require(found != storages_.end(), "its storage {} is missing", key);
    const SharedBytes& storage = found->second;
    require(view.offset >= 0 && view.last_element() < std::ssize(storage) / type->bytes,
            "it reaches outside its storage of {} bytes", storage.size());
    allowance_.take(size);
    if (view.is_dense()) {
      return type->tensor(view.shape, storage.part(view.offset * type->bytes, size));
    }
    std::vector<std::byte> dense(size);
    for (int64_t i = 0; i < size / type->bytes; ++i) {
      std::copy_n(&storage[view.position_of(i) * type->bytes], type->bytes,
                  &dense[i * type->bytes]);
    }
    return type->tensor(view.shape, SharedBytes(std::move(dense)));
  }

  Storages storages_;
  SizeAllowance allowance_;
  TensorFile file_;
  size_t members_ = 0;
};

std::map<std::string_view, const ScalarType*> storage_types(const Pickle& pickle) {
  std::map<std::string_view, const ScalarType*> types;
  for (const PickleValue& value : pickle.values) {
    if (value.kind != Kind::reference) continue;
    const auto [type, key] = storage_id(value);
    types.emplace(key, type);
  }
  return types;
}

// All entries lie in one folder, which has the name that the file was first saved under.
std::string archive_folder(const ZipArchive& archive) {
  for (const std::string& name : archive.names()) {
    const size_t slash = name.find('/');
    if (name.substr(slash + 1) == "data.pkl") return name.substr(0, slash + 1);
  }
  fail(ErrorCode::invalid_argument, "this zip archive is not PyTorch's: it has no data.pkl");
}

}  // namespace

TensorFile read_pytorch_archive(const SharedBytes& bytes) {
  ZipArchive archive(bytes);
  SizeAllowance allowance(bytes.size());
  const std::string folder = archive_folder(archive);
  const auto order = archive.read(folder + "byteorder", allowance);
  require(!order || order->text() == "little", "big-endian PyTorch files are not supported");

  ByteReader reader(archive.read(folder + "data.pkl", allowance).value_or(SharedBytes()),
                    "the pickle");
  const Pickle pickle = read_pickle(reader, is_tensor_global);
  Storages storages;
  for (const auto& [key, type] : storage_types(pickle)) {
    if (auto data = archive.read(folder + "data/" + std::string(key), allowance)) {
      storages.emplace(key, std::move(*data));
    }
  }
  return TensorCollector(std::move(storages), allowance).collect(*pickle.root);
}

// Pickles of a magic number, a version, facts about the machine, the object and the keys of the
// storages; then each storage after its count of elements.
TensorFile read_pytorch_stream(const SharedBytes& bytes) {
  ByteReader reader(bytes);
  const auto next_pickle = [&] { return read_pickle(reader, is_tensor_global); };
  next_pickle();
  require(bytes.text().starts_with(kPytorchStreamMagic), "this pickle is not from torch.save");
  next_pickle();
  next_pickle();
  const Pickle pickle = next_pickle();
  const Pickle keys = next_pickle();

  const auto types = storage_types(pickle);
  Storages storages;
  for (const PickleValue* key : keys.root->as(Kind::sequence).items) {
    const auto type = types.find(key->text);
    require(type != types.end(), "no tensor uses the storage {}", key->text);
    const auto elements = reader.number<uint64_t>();
    storages[key->text] = reader.bytes(checked_multiply<uint64_t>(elements, type->second->bytes));
  }
  return TensorCollector(std::move(storages), SizeAllowance(bytes.size())).collect(*pickle.root);
}

}  // namespace outboard::formats
