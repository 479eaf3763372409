#include "formats/download.h"

#include <fcntl.h>

#include <atomic>
#include <future>
#include <map>

#include "base/progress_bar.h"
#include "formats/mapped_file.h"
#include "formats/mock_server.h"
#include "formats/scratch_folder.h"
#include "support/expect.h"

namespace outboard::formats {
namespace {

namespace fs = std::filesystem;

const std::string kCommit(40, 'c');
const std::string kLargeHash = "4c207598af7a20db0e3334dd044399a40e467cb81b37f7ba05a4f76dcbd8fd59";

std::string large_file() {
  std::string bytes;
  while (bytes.size() < 10000) bytes += "0123456789";
  return bytes;
}

std::string http(int status, std::string_view headers, std::string_view body) {
  return fmt::format("HTTP/1.1 {} X\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}", status,
                     body.size(), headers, body);
}

std::string content_of(const fs::path& file) { return std::string(map_file(file).text()); }

// Like the Hub, it sends small files round by a relative address, and large ones to another server.
class Hub : public testing::Test {
 protected:
  Hub() {
    setenv("no_proxy", "127.0.0.1", 1);
    options = {.endpoint = hub.url(),
               .cache = scratch.path(),
               .token = "hf_secret",
               .first_retry_delay = {}};
  }

  fs::path locate(const std::string& name = "me/tiny") const {
    return locate_model(name, {"vocab.txt", "absent.txt"}, options);
  }

  testing::AssertionResult refuses_name(const std::string& name, std::string_view words,
                                        ErrorCode code = ErrorCode::invalid_argument) const {
    return check::refuses([&] { locate(name); }, words, code);
  }

  std::string answer_as_hub(const std::string& request) const {
    const auto asks = [&](std::string_view words) { return request.find(words) != words.npos; };
    if (hub_status != 200) return http(hub_status, "", "no");
    if (asks(" /api/models/me/tiny/revision/main ")) {
      std::string list;
      for (const std::string& file : files) list += fmt::format(R"(,{{"rfilename":"{}"}})", file);
      return http(200, "",
                  fmt::format(R"({{"sha":"{}","siblings":[{}]}})", kCommit, list.substr(1)));
    }
    if (asks(" /small/vocab "))
      return http(200, "ETag: W/\"71af1a951a54b4b0d3ff58066663f39f18b3c261\"\r\n", "words\n");
    if (!asks(" /me/tiny/resolve/" + kCommit)) return http(401, "", "");
    if (asks("/vocab.txt ")) return http(307, "Location: /small/vocab\r\n", "moved");
    if (asks(".index.json ")) {
      return http(200, "ETag: \"ca822b051e945740a794866799966d9a1f082cad\"\r\n",
                  R"({"weight_map": {"a": "part 1.safetensors"}})");
    }
    return http(
        302,
        fmt::format("Location: {}/large\r\nX-Linked-Size: 10000\r\nX-Linked-ETag: \"{}\"\r\n",
                    storage.url(), announced_hash),
        "moved");
  }

  std::string answer_as_storage(const std::string& request) const {
    const size_t range = obeys_ranges ? request.find("Range: bytes=") : request.npos;
    const size_t offset = range == request.npos ? 0 : std::stoul(request.substr(range + 13));
    const std::string response = http(offset > 0 ? 206 : 200, "", served.substr(offset));
    return response.substr(0, response.find("\r\n\r\n") + 4 + bytes_before_break);
  }

  ScratchFolder scratch;
  const fs::path repository = scratch.path() / "models--me--tiny";
  const fs::path snapshot = repository / "snapshots" / kCommit;
  const fs::path partial = repository / "blobs" / (kLargeHash + ".incomplete");
  std::vector<std::string> files{"README.md", "model.safetensors", "pytorch_model.bin",
                                 "vocab.txt"};
  std::string served = large_file();
  std::string announced_hash = kLargeHash;
  std::atomic<size_t> bytes_before_break = 1 << 20;
  std::atomic<bool> obeys_ranges = true;
  std::atomic<int> hub_status = 200;
  MockServer storage{[this](const std::string& request) { return answer_as_storage(request); }};
  MockServer hub{[this](const std::string& request) { return answer_as_hub(request); }};
  HubOptions options;
};

TEST_F(Hub, FillsTheStandardCacheOnce) {
  std::map<std::string, uint64_t, std::less<>> left;
  options.progress = [&](std::string_view file, uint64_t done, uint64_t total) {
    left[std::string(file)] = total - done;
  };
  EXPECT_EQ(locate(), snapshot / "model.safetensors");
  EXPECT_EQ(fs::read_symlink(snapshot / "model.safetensors"), "../../blobs/" + kLargeHash);
  EXPECT_EQ(content_of(snapshot / "model.safetensors"), large_file());
  EXPECT_EQ(content_of(snapshot / "vocab.txt"), "words\n");
  EXPECT_EQ(content_of(repository / "refs/main"), kCommit);
  EXPECT_EQ(left, (decltype(left){{"model.safetensors", 0}, {"vocab.txt", 0}}));
  EXPECT_EQ(locate(), snapshot / "model.safetensors");
  EXPECT_EQ(storage.count(""), 1);
  EXPECT_EQ(hub.count("pytorch_model"), 0);
}

TEST_F(Hub, GetsTheTokenAndTheStorageDoesNot) {
  locate();
  EXPECT_EQ(hub.count("Authorization: Bearer hf_secret\r\n"), hub.count(""));
  EXPECT_EQ(storage.count(""), 1);
  EXPECT_EQ(storage.count("Authorization"), 0);
}

TEST_F(Hub, GivesShardsAndNamedFiles) {
  files = {"model.safetensors.index.json", "part 1.safetensors", "old/a.pth"};
  EXPECT_EQ(locate(), snapshot / "model.safetensors.index.json");
  EXPECT_EQ(content_of(snapshot / "part 1.safetensors"), large_file());
  EXPECT_EQ(content_of(locate("me/tiny/old/a.pth")), large_file());
}

TEST_F(Hub, ResumesABrokenTransfer) {
  bytes_before_break = 1500;
  EXPECT_EQ(content_of(locate()), large_file());
  EXPECT_EQ(storage.count(""), 7);
  EXPECT_EQ(storage.count("Range: bytes=9000-\r\n"), 1);
}

TEST_F(Hub, KeepsWhatCameForTheNextRun) {
  bytes_before_break = 1500;
  obeys_ranges = false;
  EXPECT_TRUE(refuses_name("me/tiny", "cannot download from", ErrorCode::link_failure));
  EXPECT_FALSE(fs::exists(snapshot / "model.safetensors"));
  EXPECT_EQ(fs::file_size(partial), 1500U);
  bytes_before_break = 8500;
  obeys_ranges = true;
  const int before = storage.count("");
  EXPECT_EQ(content_of(locate()), large_file());
  EXPECT_EQ(storage.count(""), before + 1);
}

TEST_F(Hub, StartsAgainAfterAWrongBeginning) {
  scratch.write(partial, "wrong");
  EXPECT_EQ(content_of(locate()), large_file());
}

TEST_F(Hub, LeavesNothingOfADamagedFile) {
  served[5000] = 'x';
  EXPECT_TRUE(refuses_name("me/tiny", "does not have the hash", ErrorCode::protocol));
  EXPECT_TRUE(fs::is_empty(repository / "blobs"));
  EXPECT_FALSE(fs::exists(repository / "refs/main"));
}

TEST_F(Hub, IsHeldToTheSizeThatItAnnounced) {
  served += "more";
  EXPECT_TRUE(refuses_name("me/tiny", "exceeds 10000 bytes", ErrorCode::protocol));
}

TEST_F(Hub, CannotNameAPathAsAHash) {
  announced_hash = "../../outside";
  EXPECT_TRUE(refuses_name("me/tiny", "not the hash of a file", ErrorCode::protocol));
}

TEST_F(Hub, ServesTwoAtOnceWithOneTransfer) {
  auto other = std::async(std::launch::async, [&] { return locate(); });
  EXPECT_EQ(content_of(locate()), large_file());
  EXPECT_EQ(content_of(other.get()), large_file());
  EXPECT_EQ(storage.count(""), 1);
}

TEST_F(Hub, IsNotNeededForWhatIsCached) {
  options.offline = true;
  EXPECT_TRUE(refuses_name("me/tiny", "HF_HUB_OFFLINE is set"));
  EXPECT_EQ(hub.count(""), 0);
  options.offline = false;
  locate();
  hub_status = 503;
  EXPECT_EQ(locate("me/tiny/model.safetensors"), snapshot / "model.safetensors");
  EXPECT_TRUE(refuses_name("me/tiny/pytorch_model.bin", "HTTP 503", ErrorCode::link_failure));
  options.offline = true;
  const int before = hub.count("");
  EXPECT_TRUE(fs::equivalent(locate(), snapshot));
  EXPECT_EQ(hub.count(""), before);
}

TEST_F(Hub, ExplainsANameThatGivesNoOneModel) {
  files = {"b.pth", "a.pth"};
  EXPECT_TRUE(refuses_name("me/tiny", "me/tiny: it holds 2 models, so add the name of one: a.pth"));
  EXPECT_TRUE(refuses_name("me/tiny/c.pth", "has no file c.pth"));
  EXPECT_TRUE(refuses_name("me/other", "HTTP 401: check the name"));
}

TEST_F(Hub, HearsNothingOfPaths) {
  EXPECT_EQ(locate(scratch.path()), scratch.path());
  for (const char* name : {"", "tiny", "/no/such", "./no/such", "no/such.pth", "me/tiny/../x", "a/",
                           "~/model", "me/tiny//x"}) {
    EXPECT_TRUE(refuses_name(name, "there is no such file or folder")) << name;
  }
  EXPECT_EQ(hub.count(""), 0);
}

TEST(ProgressBar, IsDrawnOnATerminalOnly) {
  const auto draw = [](std::FILE* stream) {
    ProgressBar bar(stream);
    bar.show("a", 1, 4, "1 of 4");
    bar.show("a", 4, 4, "4 of 4");
    std::fflush(stream);
  };
  std::FILE* file = std::tmpfile();
  draw(file);
  EXPECT_EQ(std::ftell(file), 0);
  std::fclose(file);

  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  ASSERT_EQ(unlockpt(terminal), 0);
  std::FILE* screen = fdopen(open(ptsname(terminal), O_WRONLY | O_NOCTTY), "w");
  draw(screen);
  std::string shown;
  for (char byte = 0; byte != '\n' && read(terminal, &byte, 1) == 1;) shown += byte;
  EXPECT_EQ(shown,
            "\ra [#####               ]  25% 1 of 4\x1b[K"
            "\ra [####################] 100% 4 of 4\x1b[K\r\n");
  std::fclose(screen);
  close(terminal);
}

TEST(HubOptions, ComeFromTheUsualVariables) {
  const ScratchFolder scratch;
  for (const char* name :
       {"HF_HOME", "HF_HUB_CACHE", "HF_TOKEN", "HF_ENDPOINT", "HF_HUB_OFFLINE"}) {
    unsetenv(name);
  }
  setenv("XDG_CACHE_HOME", scratch.path().c_str(), 1);
  scratch.write("huggingface/token", "saved\n");
  HubOptions options = hub_options_from_environment();
  EXPECT_EQ(options.cache, scratch.path() / "huggingface/hub");
  EXPECT_EQ(options.token, "saved");
  EXPECT_EQ(options.endpoint, "https://huggingface.co");
  EXPECT_FALSE(options.offline);

  setenv("HF_HOME", "/home", 1);
  EXPECT_EQ(hub_options_from_environment().cache, "/home/hub");
  setenv("HF_HUB_CACHE", "/cache", 1);
  setenv("HF_TOKEN", "given", 1);
  setenv("HF_ENDPOINT", "https://mirror.example/", 1);
  setenv("HF_HUB_OFFLINE", "1", 1);
  options = hub_options_from_environment();
  EXPECT_EQ(options.cache, "/cache");
  EXPECT_EQ(options.token, "given");
  EXPECT_EQ(options.endpoint, "https://mirror.example");
  EXPECT_TRUE(options.offline);
}

}  // namespace
}  // namespace outboard::formats
