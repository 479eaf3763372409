// ggml defines the block formats, so its own library judges our decoders and encoders.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>

#include "check/random.h"
#include "tensor/convert.h"
#include "tensor/float16.h"
#include "tensor/quantise.h"

namespace outboard::check {
namespace {

using Bytes = std::vector<std::byte>;
using Floats = std::vector<float>;

constexpr int64_t kRow = 256;
constexpr int64_t kRows = 2000;  // Random bytes then reach every point of every grid.

class Ggml : public testing::Test {
 protected:
  void SetUp() override {
    const char* assets = std::getenv("OUTBOARD_ASSETS");
    const auto path = std::filesystem::path(assets != nullptr ? assets : OUTBOARD_DEFAULT_ASSETS) /
                      "llama/lib/libggml-base.so";
    if (!std::filesystem::exists(path)) GTEST_SKIP() << path << " is missing";
    library_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    ASSERT_NE(library_, nullptr) << dlerror();
  }

  template <typename Signature>
  Signature* function(const std::string& name) const {
    void* found = dlsym(library_, name.c_str());
    if (found == nullptr) throw std::runtime_error("ggml lacks " + name);
    return reinterpret_cast<Signature*>(found);
  }

  static std::string their_name(const TypeInfo& info) {
    std::string name(info.name);
    if (name.ends_with("_k")) name.back() = 'K';
    return name;
  }

  // The pinned ggml is older than two formats; formats_test.cpp has their values.
  std::vector<TypeInfo> formats() const {
    std::vector<TypeInfo> list;
    for (const TypeInfo& info : all_types()) {
      const bool recent = info.type == Type::q2_0 || info.type == Type::f8_e4m3;
      if (recent && dlsym(library_, ("dequantize_row_" + their_name(info)).c_str()) == nullptr)
        continue;
      if (is_quantised(info.type)) list.push_back(info);
    }
    return list;
  }

  static Bytes room_for(const TypeInfo& info) {
    return Bytes(kRow * kRows / info.block_elements * info.block_bytes);
  }

  Bytes their_encoding(const TypeInfo& info, const Floats& values) const {
    Bytes blocks = room_for(info);
    function<void(const float*, void*, int64_t)>("quantize_row_" + their_name(info) + "_ref")(
        values.data(), blocks.data(), std::ssize(values));
    return blocks;
  }

  void expect_same_decoding(const TypeInfo& info, const Bytes& blocks) const {
    Floats ours(kRow * kRows);
    Floats theirs(ours.size());
    decode_row(info.type, blocks.data(), ours);
    function<void(const void*, float*, int64_t)>("dequantize_row_" + their_name(info))(
        blocks.data(), theirs.data(), std::ssize(theirs));
    for (size_t i = 0; i < ours.size(); ++i) {
      if (std::isnan(ours[i]) && std::isnan(theirs[i])) continue;
      ASSERT_EQ(reinterpret_bits<uint32_t>(ours[i]), reinterpret_bits<uint32_t>(theirs[i]))
          << info.name << " element " << i << ": " << ours[i] << " and " << theirs[i];
    }
  }

  // Rows of many sizes: one of zeros, one constant, some off centre, some with an outlier.
  static Floats samples() {
    Random random(1);
    Floats values;
    for (int row = 0; row < kRows; ++row) {
      const float size = row == 0 ? 0 : std::exp2(random.uniform(-10, 8));
      const float centre = row % 5 == 1 ? 2 : 0;
      for (int i = 0; i < kRow; ++i) {
        const float reach = row == 1 ? 0 : (row % 7 == 0 && random.one_in(50) ? 20 : 1);
        values.push_back(size * (centre + random.uniform(-reach, reach)));
      }
    }
    return values;
  }

 private:
  void* library_ = nullptr;
};

TEST_F(Ggml, DecodesRandomBytesToTheSameBits) {
  for (const TypeInfo& info : formats()) {
    expect_same_decoding(info, Random(2).bytes(room_for(info).size()));
  }
}

// ggml takes seconds to search the grids, so the IQ formats have only the test above.
TEST_F(Ggml, DecodesItsOwnBlocksToTheSameBits) {
  const Floats values = samples();
  for (const TypeInfo& info : formats()) {
    if (info.name.starts_with("iq") && !info.encodable) continue;
    expect_same_decoding(info, their_encoding(info, values));
  }
}

// Narrow floats often lie exactly between two levels. ggml for ARM may fuse the rounding away.
#ifdef __x86_64__
TEST_F(Ggml, BreaksTiesAlike) {
  Floats values = samples();
  for (float& value : values) value = bf16_to_float(float_to_bf16(value));
  for (const TypeInfo& info : formats()) {
    if (!info.encodable || info.type == Type::q8_0 || info.type == Type::iq4_nl) continue;
    Bytes ours = room_for(info);
    encode_row(info.type, values, ours.data());
    // As numbers, since the least of a row of zeros may have either sign.
    Floats decoded(values.size());
    Floats expected(values.size());
    decode_row(info.type, ours.data(), decoded);
    decode_row(info.type, their_encoding(info, values).data(), expected);
    EXPECT_TRUE(decoded == expected) << info.name;
  }
}
#endif

// A value that lies on the border of two levels may go either way: compilers differ in whether they
// round the product before the sum. So a rare block may differ, but must be no worse.
TEST_F(Ggml, EncodesToTheSameBlocksExceptAtTies) {
  const Floats values = samples();
  for (const TypeInfo& info : formats()) {
    if (!info.encodable) continue;
    const Bytes theirs = their_encoding(info, values);
    Bytes ours = room_for(info);
    encode_row(info.type, values, ours.data());
    int differing = 0;
    const size_t blocks = values.size() / info.block_elements;
    for (size_t block = 0; block < blocks; ++block) {
      const auto decoded = [&](const Bytes& bytes) {
        Floats result(info.block_elements);
        decode_row(info.type, &bytes[block * info.block_bytes], result);
        return result;
      };
      const auto error = [&](const Floats& result) {
        double sum = 0;
        for (size_t i = 0; i < result.size(); ++i) {
          sum += std::pow(result[i] - values[block * result.size() + i], 2);
        }
        return sum;
      };
      if (decoded(ours) == decoded(theirs)) continue;
      ++differing;
      ASSERT_LE(error(decoded(ours)), 1.05 * error(decoded(theirs))) << info.name << " " << block;
    }
    EXPECT_LE(differing, blocks / 500) << info.name;
  }
}

// Each row counts by its error relative to its own size.
TEST_F(Ggml, SearchedFormatsLoseNoMoreThanItsOwn) {
  Floats values = samples();
  Random random(3);
  for (size_t i = values.size() / 2; i < values.size(); ++i)  // Bell-shaped, as weights are.
    values[i] = (random.uniform(-1, 1) + random.uniform(-1, 1) + random.uniform(-1, 1)) / 50;
  for (const Type type : {Type::q2_k, Type::q3_k, Type::q4_k, Type::q5_k, Type::q6_k}) {
    const TypeInfo& info = type_info(type);
    const auto loss = [&](const Bytes& blocks) {
      Floats decoded(values.size());
      decode_row(type, blocks.data(), decoded);
      double total = 0;
      for (size_t first = 0; first < values.size(); first += kRow) {
        double error = 0;
        double energy = 1e-30;
        for (size_t i = first; i < first + kRow; ++i) {
          error += std::pow(decoded[i] - values[i], 2);
          energy += std::pow(values[i], 2);
        }
        total += error / energy;
      }
      return std::sqrt(total / kRows);
    };
    Bytes ours = room_for(info);
    quantise_row(type, values, ours.data());
    const double our_loss = loss(ours);
    const double their_loss = loss(their_encoding(info, values));
    RecordProperty(std::string(info.name), std::to_string(our_loss / their_loss));
    EXPECT_LE(our_loss, their_loss) << info.name;
  }
}

TEST_F(Ggml, ConvertsEveryF16AndEveryMidpointAlike) {
  const auto widen = function<float(uint16_t)>("ggml_fp16_to_fp32");
  const auto narrow = function<uint16_t(float)>("ggml_fp32_to_fp16");
  for (int bits = 0; bits < 0x10000; ++bits) {
    ASSERT_EQ(std::isnan(f16_to_float(bits)), std::isnan(widen(bits)));
    if (std::isnan(widen(bits))) continue;
    const auto wide = reinterpret_bits<uint32_t>(widen(bits));
    ASSERT_EQ(reinterpret_bits<uint32_t>(f16_to_float(bits)), wide);
    for (const uint32_t step : {0, 0xfff, 0x1000, 0x1001}) {
      const auto value = reinterpret_bits<float>(wide + step);
      if (std::isnan(value)) continue;
      ASSERT_EQ(float_to_f16(value), narrow(value)) << value;
    }
  }
}

}  // namespace
}  // namespace outboard::check
