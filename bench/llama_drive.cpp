// Drives llama.cpp through its public C API, the same way for every back end. It needs nothing but
// llama.cpp, so that it builds against any copy:
//
//   c++ -O2 -std=c++20 llama_drive.cpp -lllama -lggml -lggml-base -o llama_drive
#include <ggml-backend.h>
#include <llama.h>

#include <cstdio>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

#include "drive/options.h"
#include "drive/soak.h"
#include "drive/speed.h"
#include "drive/text.h"

namespace drive {
namespace {

constexpr const char* kUsage = R"(usage: llama_drive MODEL [OPTION VALUE]...
Runs one job on a model and prints one line of JSON. DRIVE_VERBOSE=1 shows llama.cpp's log.

  --device NAME     a ggml device, or "none" for llama.cpp's CPU (default: the first GPU)
  --rpc HOST:PORT   a device behind ggml's RPC server instead
  --backends DIR    load back ends from DIR and GGML_BACKEND_PATH only
  --threads 4  --flash-attn 0|1  --cache-type f16
  --jobs 1          load the model once, then run a job for each line of options on stdin

Speed, on fixed token ids (the default job):
  --prompt 512  --generate 128  --depth 0  --streams 1
  --repeats 3       report the median of this many passes, after one that warms up
  --vary 1          a random number of the streams takes part in each step
  --logits FILE  --prompt-logits FILE      the last pass's logits, as raw floats
  --pause 1         wait for a line on stdin before and after the last pass's steps

Perplexity:   --score TEXT_FILE  --tokens 512  --batch 512  --logits FILE
Embeddings:   --embed LINES_FILE  --streams 1  --embeddings FILE
Graphs of varying shape:   --soak 10000  --pause 1 (after each quarter)

ggml's RPC server:   llama_drive --serve-rpc HOST:PORT [--rpc-cache DIR] [--device NAME]
)";

/// llama.cpp tells how many pieces it cut the graph into only in its log.
void read_log(ggml_log_level level, const char* line, void* graph_splits) {
  constexpr std::string_view kLabel = "splits = ";
  if (const size_t at = std::string_view(line).find(kLabel); at != std::string_view::npos) {
    *static_cast<int*>(graph_splits) =
        static_cast<int>(std::strtol(line + at + kLabel.size(), nullptr, 10));
  }
  if (level == GGML_LOG_LEVEL_ERROR || std::getenv("DRIVE_VERBOSE") != nullptr) {
    std::fputs(line, stderr);
  }
}

template <typename Function>
Function* rpc_function(const char* name) {
  ggml_backend_reg_t rpc = ggml_backend_reg_by_name("RPC");
  void* function = rpc != nullptr ? ggml_backend_reg_get_proc_address(rpc, name) : nullptr;
  if (function == nullptr) throw std::runtime_error("this ggml has no RPC back end");
  return reinterpret_cast<Function*>(function);
}

/// Null when the model is to stay on the host.
ggml_backend_dev_t choose_device(const Options& options) {
  if (options.has("rpc")) {
    const std::string address = options.text("rpc");
    ggml_backend_reg_t server = rpc_function<ggml_backend_reg_t(const char*)>(
        "ggml_backend_rpc_add_server")(address.c_str());
    if (server == nullptr) throw std::runtime_error("no RPC server at " + address);
    return ggml_backend_reg_dev_get(server, 0);
  }
  const std::string name = options.text("device");
  if (name == "none") return nullptr;
  ggml_backend_dev_t device = name.empty() ? ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_GPU)
                                           : ggml_backend_dev_by_name(name.c_str());
  if (device == nullptr) throw std::runtime_error(name.empty() ? "no GPU" : "no device " + name);
  return device;
}

void serve_rpc(const Options& options) {
  ggml_backend_dev_t device = choose_device(options);
  if (device == nullptr) device = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  const std::string cache = options.text("rpc-cache");
  rpc_function<void(const char*, const char*, size_t, size_t, ggml_backend_dev_t*)>(
      "ggml_backend_rpc_start_server")(options.text("serve-rpc").c_str(),
                                       cache.empty() ? nullptr : cache.c_str(),
                                       options.number("threads", 4, 1), 1, &device);
}

Figures run_job(llama_model* model, const Options& options, double started_s) {
  if (options.has("score")) return score_text(model, options);
  if (options.has("embed")) return embed_lines(model, options);
  if (options.has("soak")) return soak(model, options);
  return SpeedJob(model, options).run(started_s);
}

void print(ggml_backend_dev_t device, const Figures& figures) {
  std::printf(R"({"device": "%s")", device != nullptr ? ggml_backend_dev_name(device) : "host");
  for (const auto& [name, value] : figures) {
    if (!std::isfinite(value)) throw std::runtime_error(name + " is not finite");
    std::printf(R"(, "%s": %.7g)", name.c_str(), value);
  }
  std::puts("}");
  std::fflush(stdout);
}

/// A word with spaces in it comes in double quotes.
std::vector<std::string> split(const std::string& line) {
  std::vector<std::string> words;
  std::istringstream stream(line);
  for (std::string word; stream >> std::quoted(word);) words.push_back(word);
  return words;
}

void run_model(const Options& options, const int& graph_splits) {
  if (!options.has("model")) throw std::invalid_argument("name a model");
  ggml_backend_dev_t devices[] = {choose_device(options), nullptr};
  const double started_s = now_s();
  llama_model_params params = llama_model_default_params();
  params.devices = devices;
  params.n_gpu_layers = devices[0] != nullptr ? 999 : 0;
  const std::unique_ptr<llama_model, decltype(&llama_model_free)> model(
      llama_model_load_from_file(options.text("model").c_str(), params), llama_model_free);
  if (!model) throw std::runtime_error("cannot load " + options.text("model"));

  const auto report = [&](const Options& job, double since_s) {
    Figures figures = run_job(model.get(), job, since_s);
    figures["graph_splits"] = graph_splits;
    print(devices[0], figures);
  };
  if (options.number("jobs", 0) == 0) {
    report(options, started_s);
    return;
  }
  print(devices[0], {{"load_s", now_s() - started_s}});
  for (std::string line; std::getline(std::cin, line);) {
    Options job = options;
    job.add(split(line));
    report(job, now_s());
  }
}

void run(const std::vector<std::string>& words) {
  Options options;
  options.add(words);
  static int graph_splits = 0;
  llama_log_set(read_log, &graph_splits);
  ggml_backend_load_all_from_path(options.has("backends") ? options.text("backends").c_str()
                                                          : nullptr);
  llama_backend_init();
  if (options.has("serve-rpc")) {
    serve_rpc(options);
  } else {
    run_model(options, graph_splits);
  }
}

}  // namespace
}  // namespace drive

int main(int argc, char** argv) {
  try {
    if (argc == 2 && std::string_view(argv[1]) == "--help") {
      std::fputs(drive::kUsage, stdout);
    } else {
      drive::run({argv + 1, argv + argc});
    }
    return 0;
  } catch (const std::invalid_argument& error) {
    std::fprintf(stderr, "llama_drive: %s (see --help)\n", error.what());
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "llama_drive: %s\n", error.what());
    return 1;
  }
}
