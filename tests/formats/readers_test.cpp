#include "formats/scratch_folder.h"
#include "formats/writers.h"
#include "support/expect.h"

namespace outboard::formats {
namespace {

using check::refuses;
using Floats = std::vector<float>;

const Floats kSix{0, 1, 2, 3, 4, 5};

Tensors sample_tensors() {
  return {{"a.weight", make_tensor(Type::bf16, {2, 3}, kSix)},
          {"b", make_tensor(Type::f32, {1, 1, 2}, {-1.5F, 8})},
          {"c", make_tensor(Type::f16, {1}, {0.25F})}};
}

std::vector<std::string> sample_files() {
  return {safetensors_file(sample_tensors()), gguf_file(sample_tensors(), {}),
          pytorch_archive(sample_tensors())};
}

void expect_sample(const TensorFile& file) {
  ASSERT_EQ(file.tensors.size(), 3U);
  for (const auto& [name, expected] : sample_tensors()) {
    const StoredTensor& found = file.tensors.at(name);
    EXPECT_EQ(found.type, expected.type) << name;
    EXPECT_EQ(found.shape, expected.shape) << name;
    EXPECT_EQ(found.bytes.text(), expected.bytes.text()) << name;
  }
}

TensorFile parsed(std::string_view bytes) { return parse_tensor_file(shared(bytes)); }

testing::AssertionResult refuses_file(std::string_view bytes, std::string_view words) {
  return refuses([&] { parsed(bytes); }, words);
}

std::string one_entry(std::string_view dtype, std::string_view shape, std::string_view offsets,
                      std::string_view data) {
  return safetensors_file(fmt::format(R"({{"t":{{"dtype":"{}","shape":{},"data_offsets":{}}}}})",
                                      dtype, shape, offsets),
                          data);
}

std::string one_view(int64_t offset, const Extents& shape, const Extents& strides) {
  return pickled_dictionary(pickled_text("t") +
                            pickled_view("FloatStorage", "0", offset, shape, strides));
}

std::string archive_of_six(std::string_view object) {
  return pytorch_archive(object, {{"0", raw(kSix)}});
}

TEST(TensorFile, IsRecognisedByItsContent) {
  const ScratchFolder folder;
  for (const std::string& bytes : sample_files()) {
    expect_sample(open_tensor_file(folder.write("wrong.gguf", bytes)));
    std::filesystem::rename(folder.path() / "wrong.gguf", folder.path() / "bare");
    expect_sample(open_tensor_file(folder.path()));
    std::filesystem::remove(folder.path() / "bare");
  }
}

TEST(TensorFile, IsNotCopied) {
  for (const std::string& text : sample_files()) {
    const SharedBytes bytes = shared(text);
    const std::byte* data = parse_tensor_file(bytes).tensors.at("b").bytes.data();
    EXPECT_TRUE(data > bytes.data() && data < bytes.data() + bytes.size());
  }
}

TEST(TensorFile, SaysThatItIsCutOffAtEveryLength) {
  std::vector<std::string> files = sample_files();
  files.push_back(pytorch_stream(one_view(0, {6}, {1}), {{"0", raw(kSix)}}));
  for (const std::string& bytes : files) {
    for (size_t length = 1; length < bytes.size(); ++length) {
      ASSERT_TRUE(refuses_file(bytes.substr(0, length), "cut off")) << length;
    }
  }
}

TEST(TensorFile, NamesWhatStandsInPlaceOfAModel) {
  const ScratchFolder folder;
  const auto refuses_folder = [&](std::string_view words) {
    return refuses([&] { open_tensor_file(folder.path()); }, words);
  };
  EXPECT_TRUE(refuses_folder("holds no safetensors, GGUF or PyTorch file"));
  folder.write("m.safetensors",
               "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n");
  EXPECT_TRUE(refuses_folder("m.safetensors: this is a Git LFS pointer"));
  EXPECT_TRUE(refuses_file("", "empty"));
  EXPECT_TRUE(refuses_file("\n<!DOCTYPE html><html>", "a web page"));
  EXPECT_TRUE(refuses_file("The capital of France", "not a safetensors, GGUF or PyTorch file"));
  EXPECT_TRUE(refuses_file(zip_file({{"a.npy", "1"}}), "no data.pkl"));
  EXPECT_TRUE(refuses([&] { open_tensor_file(folder.path() / "x"); }, "No such file"));
}

TEST(TensorFile, TakesAFoldersOneModelAndItsConfig) {
  const ScratchFolder folder;
  folder.write("a.pth", pytorch_archive(sample_tensors()));
  folder.write("b.pth", pytorch_archive(sample_tensors()));
  EXPECT_TRUE(refuses([&] { open_tensor_file(folder.path()); }, "name of one: a.pth, b.pth"));
  const auto preferred = folder.write("c.safetensors", safetensors_file(sample_tensors()));
  folder.write("config.json", R"({"model_type": "x", "layers": 3, "eps": 1e-5, "more": [{}]})");
  const TensorFile file = open_tensor_file(folder.path());
  EXPECT_EQ(file.path, preferred);
  EXPECT_EQ(file.metadata, (Metadata{{"format", "pt"},
                                     {"config.model_type", "x"},
                                     {"config.layers", int64_t{3}},
                                     {"config.eps", 1e-5}}));
}

TEST(TensorFile, JoinsShards) {
  const ScratchFolder folder;
  Tensors first = sample_tensors();
  Tensors second;
  second.insert(first.extract("b"));
  const auto open_with = [&](std::string_view shard_of_b) {
    folder.write(
        "model.safetensors.index.json",
        fmt::format(R"({{"weight_map": {{"a.weight": "1", "b": "{}", "c": "1"}}}})", shard_of_b));
    return open_tensor_file(folder.path());
  };
  folder.write("1", safetensors_file(first));
  EXPECT_TRUE(refuses([&] { open_with("2"); }, "/2: No such file"));
  folder.write("2", safetensors_file(second));
  expect_sample(open_with("2"));
  EXPECT_TRUE(refuses([&] { open_with("1"); }, "tensor b is missing from 1"));
  EXPECT_TRUE(refuses([&] { open_with("../2"); }, "not a file beside its index"));
}

TEST(StoredTensor, Transposes) {
  const StoredTensor swapped = make_tensor(Type::bf16, {2, 3}, kSix).transposed();
  EXPECT_EQ(swapped.type, Type::bf16);
  EXPECT_EQ(swapped.shape, (Extents{3, 2}));
  EXPECT_EQ(swapped.to_floats(), (Floats{0, 3, 1, 4, 2, 5}));

  Floats values(64);
  values[33] = 127;
  Floats expected(64);
  expected[3] = 127;
  EXPECT_EQ(make_tensor(Type::q8_0, {2, 32}, values).transposed().to_floats(), expected);
}

TEST(Safetensors, ConvertsTheTypesThatOutboardLacks) {
  EXPECT_EQ(parsed(one_entry("F64", "[]", "[0,8]", raw<double>({2.5}))).tensors["t"].to_floats(),
            Floats{2.5F});
  EXPECT_EQ(parsed(one_entry("U8", "[1]", "[0,1]", "\xff")).tensors["t"].bytes.text(),
            raw<int16_t>({255}));
}

TEST(Safetensors, RefusesAHeaderThatLies) {
  const auto refuses_entry = [](const char* dtype, const char* shape, const char* offsets,
                                const char* words) {
    return refuses_file(one_entry(dtype, shape, offsets, "12345678"), words);
  };
  EXPECT_TRUE(refuses_entry("F32", "[3]", "[0,8]", "tensor t: F32 [3] takes 12 bytes"));
  EXPECT_TRUE(refuses_entry("F32", "[2]", "[-8,0]", "offsets are -8 and 0"));
  EXPECT_TRUE(refuses_entry("F32", "[-1,-2]", "[0,8]", "negative"));
  EXPECT_TRUE(refuses_entry("F32", "[0,4294967296,4294967296]", "[0,0]", "overflows"));
  EXPECT_TRUE(refuses_entry("F32", "2", "[0,8]", "'shape' in the JSON is not an array"));
  EXPECT_TRUE(refuses_entry("C64\\u001b", "[1]", "[0,8]", "type C64? is not supported"));
  EXPECT_TRUE(refuses_file(safetensors_file("{\"t\":" + std::string(100000, '['), ""), "nested"));
}

TEST(Safetensors, RefusesTheSameBytesManyTimesOver) {
  std::string header = "{";
  for (int i = 0; i < 40; ++i) {
    header +=
        fmt::format(R"("{}":{{"dtype":"I8","shape":[1048576],"data_offsets":[0,1048576]}},)", i);
  }
  header.back() = '}';
  EXPECT_TRUE(refuses_file(safetensors_file(header, std::string(1 << 20, 0)), "out of proportion"));
}

TEST(Gguf, GivesItsKeysAndQuantisedTensors) {
  const Metadata metadata{{"count", int64_t{7}},
                          {"half", 0.5},
                          {"name", "x"},
                          {"tokens", std::vector<std::string>{"a", "", "bc"}}};
  const Floats values(64, 127);
  const TensorFile file =
      parsed(gguf_file({{"q", make_tensor(Type::q8_0, {2, 32}, values)}}, metadata));
  EXPECT_EQ(file.metadata, metadata);
  EXPECT_EQ(file.tensors.at("q").type, Type::q8_0);
  EXPECT_EQ(file.tensors.at("q").to_floats(), values);
}

TEST(Gguf, RefusesWhatItCannotRead) {
  EXPECT_TRUE(refuses_file(gguf_file({}, {{"general.alignment", int64_t{0}}}), "power of two"));
  EXPECT_TRUE(refuses_file(gguf_file({}, {{"split.count", int64_t{2}}}), "llama-gguf-split"));
  EXPECT_TRUE(refuses_file(gguf_file({}, {}).replace(4, 1, "\x09"), "version 9"));
  EXPECT_TRUE(refuses_file(gguf_file({{"q", {Type::q8_0, {32, 2}}}}, {}), "not whole blocks"));
}

TEST(Pytorch, RebuildsViewsOfOneStorage) {
  const auto view = [](const char* name, int64_t offset, const Extents& shape,
                       const Extents& strides) {
    return pickled_text(name) + pickled_view("FloatStorage", "0", offset, shape, strides);
  };
  const std::string object =
      pickled_dictionary(view("slice", 2, {1, 3}, {77, 1}) + view("swapped", 0, {3, 2}, {1, 3}) +
                         view("repeated", 4, {2, 2}, {0, 1}) + view("scalar", 5, {}, {}));
  const Storages storages{{"0", raw(kSix)}};
  for (const std::string& bytes :
       {pytorch_archive(object, storages), pytorch_archive(object, storages, true),
        pytorch_stream(object, storages)}) {
    const Tensors tensors = parsed(bytes).tensors;
    EXPECT_EQ(tensors.at("slice").to_floats(), (Floats{2, 3, 4}));
    EXPECT_EQ(tensors.at("swapped").to_floats(), (Floats{0, 3, 1, 4, 2, 5}));
    EXPECT_EQ(tensors.at("repeated").to_floats(), (Floats{4, 5, 4, 5}));
    EXPECT_EQ(tensors.at("scalar").to_floats(), Floats{5});
  }
}

TEST(Pytorch, FindsTheWeightsInATrainingCheckpoint) {
  const auto nested = [](const char* first, const char* second) {
    return parsed(archive_of_six(pickled_dictionary(pickled_text("step") + "K\x07" +
                                                    pickled_text(first) + one_view(1, {}, {}) +
                                                    pickled_text(second) + one_view(2, {}, {}))))
        .tensors;
  };
  EXPECT_EQ(nested("params", "params_ema").at("t").to_floats(), Floats{2});
  EXPECT_EQ(nested("state_dict", "optimizer").size(), 1U);
  EXPECT_EQ(nested("left", "right").at("left.t").to_floats(), Floats{1});
}

TEST(Pytorch, RefusesAViewThatLeavesItsStorage) {
  EXPECT_TRUE(refuses_file(archive_of_six(one_view(1, {6}, {1})), "outside its storage"));
  EXPECT_TRUE(refuses_file(archive_of_six(one_view(-1, {2}, {1})), "outside its storage"));
  EXPECT_TRUE(refuses_file(archive_of_six(one_view(0, {2}, {-1})), "negative"));
  EXPECT_TRUE(refuses_file(archive_of_six(one_view(0, {3}, {INT64_MAX})), "overflows"));
  EXPECT_TRUE(refuses_file(archive_of_six(one_view(0, {1L << 40}, {0})), "out of proportion"));
  EXPECT_TRUE(refuses_file(pytorch_archive(one_view(0, {6}, {1}), {}), "storage 0 is missing"));
}

TEST(Pytorch, RunsNoCode) {
  const std::string call = "cos\nsystem\n" + pickled_text("true") + "\x85R";
  EXPECT_TRUE(refuses_file(archive_of_six(call), "asks for os.system, which could run code"));
  EXPECT_TRUE(refuses_file(pytorch_stream(call, {}), "asks for os.system"));
  EXPECT_TRUE(refuses_file("\x80\x02" + call + ".", "asks for os.system"));
  EXPECT_TRUE(refuses_file(archive_of_six(pickled_text("builtins") + pickled_text("eval") + "\x93"),
                           "asks for builtins.eval"));
  EXPECT_TRUE(refuses_file(archive_of_six("(ios\nsystem\n"), "instruction 0x69 at byte 3"));
}

TEST(Pytorch, SurvivesADamagedOrEndlessPickle) {
  const std::string holds_itself = "}q\x01" + pickled_text("") + "h\x01s";
  EXPECT_TRUE(refuses_file(archive_of_six(holds_itself), "nested too deeply"));
  EXPECT_TRUE(refuses_file(archive_of_six(")" + std::string(200000, '\x85')), "no dictionary"));
  EXPECT_TRUE(refuses_file(archive_of_six("N(\x85"), "stack is empty"));
  EXPECT_TRUE(refuses_file(archive_of_six("h\x05"), "never stored object 5"));
  EXPECT_TRUE(refuses_file(archive_of_six("}(Nu"), "unpaired"));
}

}  // namespace
}  // namespace outboard::formats
