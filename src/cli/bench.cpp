
#include <charconv>

#include "base/size.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/link_arguments.h"
#include "client/forecast.h"
#include "client/open_workspace.h"
#include "device/local_devices.h"

namespace outboard::cli {
namespace {

struct LinkReport {
  std::string name;
  std::string description;
  uint64_t free_bytes = 0;
  std::optional<LinkSpeed> link;
  DeviceSpeed device;
  ModelSize model;
  Forecast expected;

  bool fits() const { return model.bytes <= free_bytes; }
};

uint64_t parse_vocabulary(const std::string& text) {
  uint64_t tokens = 0;
  const char* end = text.data() + text.size();
  const char* stop = std::from_chars(text.data(), end, tokens).ptr;
  require(stop == end && tokens > 0, "'{}' is not a number of tokens such as 128256", text);
  return tokens;
}

LinkReport measure(const std::string& name, ModelSize model) {
  const std::unique_ptr<Workspace> workspace = open_workspace(name);
  LinkReport report{name, workspace->device().description, workspace->memory().free_bytes};
  if (!is_local_device_name(name)) report.link = probe_link(*workspace);
  report.device = probe_device(*workspace);
  report.model = model;
  report.expected = forecast(model, report.device, report.link);
  return report;
}

const char* name_of(Bottleneck bottleneck) {
  switch (bottleneck) {
    case Bottleneck::device: return "device";
    case Bottleneck::latency: return "link's latency";
    case Bottleneck::throughput: return "link's throughput";
  }
  return "unknown";
}

void print_json(const LinkReport& report) {
  const Forecast& expected = report.expected;
  const Bottleneck bottleneck = bottleneck_of(expected.token);
  Json json;
  json["device"] = {{"name", report.name},
                    {"description", report.description},
                    {"free_bytes", report.free_bytes},
                    {"streamed_bytes", report.device.weight_bytes},
                    {"weight_bytes_per_s", report.device.weight_bytes_per_second},
                    {"prompt_flop_per_s", report.device.prompt_flops}};
  json["link"] = nullptr;
  if (report.link) {
    json["link"] = {{"round_trip_s", report.link->round_trip_seconds},
                    {"up_bytes_per_s", report.link->up_bytes_per_second},
                    {"down_bytes_per_s", report.link->down_bytes_per_second}};
  }
  json["model"] = {{"bytes", report.model.bytes},
                   {"vocabulary", report.model.vocabulary},
                   {"fits", report.fits()}};
  json["expected"] = {{"generate_tok_s", 1 / expected.token.seconds()},
                      {"generate_top_256_tok_s", 1 / expected.top_logits_token_seconds},
                      {"generate_limit", bottleneck == Bottleneck::device ? "device" : "link"},
                      {"remedy", remedy_for(bottleneck, /*logits_are_exact=*/true)},
                      {"prompt_tok_s", expected.prompt_tokens_per_second},
                      {"prompt_limit", expected.link_limits_prompt ? "link" : "device"},
                      {"upload_s", expected.upload_seconds}};
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

std::string figure(double value) {
  return value >= 100 ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value);
}

void print_words(const LinkReport& report) {
  fmt::print("Device  {}: {}, {} free\n", report.name, report.description,
             format_bytes(report.free_bytes));
  fmt::print("        reads weights at {} GB/s (over {}), and computes prompts at {} TFLOP/s\n",
             figure(report.device.weight_bytes_per_second / 1e9),
             format_bytes(report.device.weight_bytes), figure(report.device.prompt_flops / 1e12));
  if (report.link) {
    fmt::print("Link    {} ms a round trip, {} Mbit/s up, {} Mbit/s down\n",
               figure(report.link->round_trip_seconds * 1e3),
               figure(report.link->up_bytes_per_second * 8e-6),
               figure(report.link->down_bytes_per_second * 8e-6));
  }
  const Forecast& expected = report.expected;
  const Bottleneck bottleneck = bottleneck_of(expected.token);
  fmt::print("\nA dense 4-bit model of {} with a vocabulary of {}, in a short context:\n",
             format_bytes(report.model.bytes), report.model.vocabulary);
  if (!report.fits()) fmt::print("  It does not fit in the free memory. If it did:\n");
  fmt::print("  Generation: about {} tok/s, limited by the {}.\n    {}\n",
             figure(1 / expected.token.seconds()), name_of(bottleneck),
             remedy_for(bottleneck, /*logits_are_exact=*/true));
  if (bottleneck == Bottleneck::throughput) {
    fmt::print("    With top:256, about {} tok/s.\n",
               figure(1 / expected.top_logits_token_seconds));
  }
  fmt::print("  Prompts: about {} tok/s, limited by the {}.\n",
             figure(expected.prompt_tokens_per_second),
             expected.link_limits_prompt ? "link" : "device");
  if (report.link) fmt::print("  Uploading it: about {} s.\n", figure(expected.upload_seconds));
}

class Bench final : public Command {
 public:
  Usage usage() override {
    return link_.added_to(
        {"bench",
         "Measure a device and the link to it, and say what to expect of a model",
         "outboard bench --device 127.0.0.1:8099 --model-size 4.6G",
         {{"device", "DEVICE", "auto, cpu, gpu, gpu:N or HOST[:PORT]", &device_},
          {"model-size", "SIZE", "The size of the model's file", &model_size_},
          {"vocabulary", "TOKENS", "The size of the model's vocabulary", &vocabulary_},
          {"json", "", "Print the report as JSON", &json_}}});
  }

  int run() override {
    link_.apply();
    const std::vector<std::string> devices = split_device_list(device_);
    require(devices.size() == 1, "bench measures one device at a time, not '{}'", device_);
    const LinkReport report =
        measure(devices.front(), {parse_size(model_size_), parse_vocabulary(vocabulary_)});
    if (json_) {
      print_json(report);
    } else {
      print_words(report);
    }
    return 0;
  }

 private:
  std::string device_ = "auto";
  std::string model_size_ = "4.6G";
  std::string vocabulary_ = "128256";
  bool json_ = false;
  LinkArguments link_;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace outboard::cli
