// fuzz_seeds FOLDER writes the fuzzers' first inputs to a folder for each, inside FOLDER.
#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>

#include "check/cases/cases.h"
#include "fuzz/graph_input.h"
#include "fuzz/model_file_seeds.h"
#include "support/random_graph.h"
#include "wire/sample_messages.h"

namespace outboard::fuzz {
namespace {

constexpr int kCasesOfAGroup = 4;
constexpr size_t kSeededDataBytes = 512;

class Corpus {
 public:
  explicit Corpus(std::filesystem::path folder) : folder_(std::move(folder)) {
    std::filesystem::create_directories(folder_);
  }

  void add(std::initializer_list<std::span<const std::byte>> parts) {
    std::ofstream file;
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file.open(folder_ / fmt::format("seed-{}", ++count_), std::ios::binary);
    for (const std::span part : parts) {
      file.write(reinterpret_cast<const char*>(part.data()), std::ssize(part));
    }
  }

 private:
  std::filesystem::path folder_;
  int count_ = 0;
};

bool add_if_small(Corpus& corpus, const check::Trial& trial) {
  const auto& weights = trial.weights;
  if (trial.data.size() > kDataBytes ||
      (!weights.empty() && weights.back().offset + weights.back().bytes.size() > kWeightBytes)) {
    return false;
  }
  wire::Encoder encoder;
  const std::span message = encoder.encode(wire::Prepare{trial.graph});
  const uint64_t length = message.size();
  corpus.add({std::as_bytes(std::span(&length, 1)), message,
              std::span(trial.data).first(std::min(trial.data.size(), kSeededDataBytes))});
  return true;
}

void write_seeds(const std::filesystem::path& folder) {
  Corpus messages(folder / "messages");
  wire::Encoder encoder;
  for (const wire::Message& message : wire::one_of_each()) messages.add({encoder.encode(message)});

  Corpus graphs(folder / "graph");
  std::map<std::string, int> taken;
  for (const check::Case& entry : check::all_cases()) {
    int& count = taken[entry.group];
    if (count < kCasesOfAGroup && add_if_small(graphs, entry.trial())) ++count;
  }
  for (uint64_t seed = 0; seed < 40; ++seed) add_if_small(graphs, check::random_graph(seed));

  Corpus files(folder / "model_files");
  for (const std::string& file : model_file_seeds()) files.add({std::as_bytes(std::span(file))});
  for (const std::string& file : picture_seeds()) files.add({std::as_bytes(std::span(file))});
}

}  // namespace
}  // namespace outboard::fuzz

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: fuzz_seeds FOLDER\n", stderr);
    return 2;
  }
  outboard::fuzz::write_seeds(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fuzz_seeds: %s\n", error.what());
  return 1;
}
