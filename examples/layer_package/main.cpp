// example_package: writes the example packages and input for them, and checks their output.
#include <cstdio>
#include <cstring>

#include "formats/mapped_file.h"
#include "layer_package/reference.h"
#include "layer_package/writer.h"
#include "models/layer_package/package.h"

namespace outboard::example {
namespace {

constexpr const char* kUsage = R"(usage:
  example_package write m|k FOLDER                    the weights and manifest, beside the code
  example_package tokens FOLDER WxH FILE              random input
  example_package check FOLDER WxH PHASE INPUT OUTPUT compares OUTPUT with the CPU's reference)";

std::vector<uint16_t> read_tokens(const std::string& path) {
  const formats::SharedBytes bytes = formats::map_file(path);
  std::vector<uint16_t> tokens(bytes.size() / sizeof(uint16_t));
  std::memcpy(tokens.data(), bytes.data(), tokens.size() * sizeof(uint16_t));
  return tokens;
}

bool check_output(const layer_package::Network& network, layer_package::Extent grid, int phase,
                  const std::string& input, const std::string& output) {
  const std::vector<uint16_t> found = read_tokens(output);
  const std::vector<uint16_t> expected = reference_output(network, grid, phase, read_tokens(input));
  require(found.size() >= expected.size(), "{} has {} values, and needs {}", output, found.size(),
          expected.size());
  const Difference difference = difference_between(found, expected);
  const size_t token = difference.index / (expected.size() / grid.width / grid.height);
  fmt::print("preset {}, phase {}: the largest difference is {:.4f}, at token {},{}; {} allowed\n",
             network.preset->name, phase, difference.largest, token % grid.width,
             token / grid.width, kTolerance);
  return difference.largest <= kTolerance;
}

int run_example_tool(const std::vector<std::string>& words) {
  const auto is = [&](std::string_view verb, size_t count) {
    return words.size() == count && words[0] == verb;
  };
  if (is("write", 3) && (words[1] == "m" || words[1] == "k")) {
    write_package(words[1] == "m" ? layer_package::preset_m() : layer_package::preset_k(),
                  words[2]);
    return 0;
  }
  require(is("tokens", 4) || is("check", 6), "{}", kUsage);
  const layer_package::Network network = layer_package::read_package(words[1]).network;
  const layer_package::Extent grid =
      network.preset->base_grid(layer_package::parse_extent(words[2]));
  if (words[0] == "check")
    return check_output(network, grid, std::stoi(words[3]), words[4], words[5]) ? 0 : 1;
  const std::vector<uint16_t> tokens = random_tokens(grid);
  write_file(words[3], {reinterpret_cast<const char*>(tokens.data()), tokens.size() * 2});
  return 0;
}

}  // namespace
}  // namespace outboard::example

int main(int argc, char** argv) {
  try {
    return outboard::example::run_example_tool({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
