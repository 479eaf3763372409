#include <sys/resource.h>

#include <csignal>
#include <fstream>

#include "runtime/rig.h"

namespace outboard::check {
namespace {

namespace fs = std::filesystem;

class WeightCache : public Rig {
 protected:
  WeightCache() { options.cache_folder = folder; }

  fs::path entry(uint64_t model, int layer) const {
    return folder / "weights/ann" / to_hex(digest_of(ToyClient::matrix(model, layer)));
  }
  void fill_and_seal(uint64_t model) {
    load(model);
    for (int layer = 0; layer < ToyClient::kLayers; ++layer)
      ASSERT_TRUE(comes_true([&] { return fs::exists(entry(model, layer) += ".seal"); }));
    // A change within the same tick of the file system's clock would leave no trace.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  static void alter(const fs::path& path) {
    const fs::file_time_type date = fs::last_write_time(path);
    std::fstream(path, std::ios::in | std::ios::out).seekp(1000) << "altered";
    fs::last_write_time(path, date);
  }
  void expect_load(uint64_t model, int uploads) {
    const auto client = load(model);
    EXPECT_EQ(client->uploads, uploads);
    EXPECT_EQ(client->step(), first_step(model));
  }

  static constexpr uint64_t kRoomForTwoOnDisk = ToyClient::kModelBytes * 9 / 4;
};

TEST_F(WeightCache, OutlivesTheEngineAndHoldsNothingButWeights) {
  start();
  expect_load(1, 4);
  start();
  expect_load(1, 0);
  const AccountStatus account = engine->status().accounts.at(0);
  EXPECT_EQ(account.weight_hits, 4);
  EXPECT_EQ(account.weight_hit_bytes, ToyClient::kModelBytes);
  engine.reset();
  for (const auto& file : fs::directory_iterator(folder / "weights/ann")) {
    EXPECT_TRUE(file.path().extension() == ".seal" || file.file_size() == ToyClient::kMatrixBytes);
  }
  EXPECT_EQ(fs::status(folder / "weights").permissions(), fs::perms::owner_all);
}

// The layout is spelt out, since users' caches must open in every later release.
TEST_F(WeightCache, OpensFormatOne) {
  fs::create_directories(folder / "weights/ann");
  std::ofstream(folder / "FORMAT") << "outboard weight cache 1\n";
  for (int layer = 0; layer < ToyClient::kLayers; ++layer) {
    const Bytes bytes = ToyClient::matrix(1, layer);
    std::ofstream(entry(1, layer))
        .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  }
  start();
  expect_load(1, 0);
}

TEST_F(WeightCache, LeavesAnotherFormatAlone) {
  std::ofstream(folder / "FORMAT") << "outboard weight cache 2\n";
  EXPECT_TRUE(refuses([&] { start(); }, "says 'outboard weight cache 2', and this release reads"));
  EXPECT_FALSE(fs::exists(folder / "weights"));
}

TEST_F(WeightCache, AnEntryThatIsCutShortAlteredOrGoneIsAMissAndIsMended) {
  start();
  fill_and_seal(1);
  engine.reset();
  fs::resize_file(entry(1, 0), 1000);
  alter(entry(1, 1));
  fs::remove(entry(1, 2));
  start();
  expect_load(1, 3);
  start();
  expect_load(1, 0);
}

TEST_F(WeightCache, DamageThatLeavesNoTraceIsAnErrorOnceAndNeverAWrongAnswer) {
  start();
  fill_and_seal(1);
  start();
  {
    LocalWorkspace workspace(engine, {}, &engine->account("ann"));
    const Region place{workspace.allocate(ToyClient::kMatrixBytes), 0, ToyClient::kMatrixBytes};
    workspace.bind_weight(place, digest_of(ToyClient::matrix(1, 0)));
    alter(entry(1, 0));
    EXPECT_TRUE(refuses([&] { read_bytes(workspace, place); }, "load the model again"));
  }
  expect_load(1, 1);
}

TEST_F(WeightCache, AnEntryAlteredUnderALiveClientIsWrittenAgainAtRelease) {
  start();
  fill_and_seal(1);
  const auto client = load(1);
  alter(entry(1, 3));
  engine->release();
  engine->acquire();
  EXPECT_EQ(client->step(), first_step(1));
}

TEST_F(WeightCache, ClearsAwayWhatADeadServerLeftAndNothingElse) {
  fs::create_directories(folder / "weights/ann");
  std::ofstream(folder / "weights/ann/0123456789abcdef.part") << "half a weight";
  std::ofstream(folder / "weights/ann/notes.txt") << "someone's";
  start();
  EXPECT_FALSE(fs::exists(folder / "weights/ann/0123456789abcdef.part"));
  EXPECT_TRUE(fs::exists(folder / "weights/ann/notes.txt"));
}

TEST_F(WeightCache, EvictsTheLeastRecentlyUsed) {
  options.cache_limit = kRoomForTwoOnDisk;
  for (const uint64_t model : {1, 2, 1, 3}) {
    start();
    fill_and_seal(model);
  }
  EXPECT_LE(engine->status().cache_bytes, kRoomForTwoOnDisk);
  EXPECT_FALSE(fs::exists(entry(2, 0)));
  start();
  expect_load(1, 0);
  expect_load(3, 0);
}

TEST_F(WeightCache, AnotherServerEvictsNothingThatAReleasedClientNeeds) {
  options.cache_limit = kRoomForTwoOnDisk;
  start();
  const std::shared_ptr<Engine> first = engine;
  const auto client = load(1);
  first->release();
  EXPECT_LT(first->status().host_bytes, ToyClient::kMatrixBytes);
  for (const uint64_t model : {2, 3, 4}) {
    start();
    fill_and_seal(model);
  }
  EXPECT_TRUE(fs::exists(entry(1, 0)));
  fs::remove_all(folder);  // Nor does the owner.
  first->acquire();
  EXPECT_EQ(client->step(), first_step(1));
}

TEST_F(WeightCache, KeepsWhatItListedUntilTheLoadIsOver) {
  options.cache_limit = ToyClient::kModelBytes * 9 / 8;
  options.listing_grace = std::chrono::seconds(1);
  start();
  fill_and_seal(1);
  start();
  LocalWorkspace slow(engine, {}, &engine->account("ann"));
  EXPECT_EQ(slow.list_weights().size(), 4);
  {
    const std::jthread loading([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) slow.finish();
    });
    load(2, "bob");
    await_saving();
    EXPECT_TRUE(fs::exists(entry(1, 0)));
  }
  EXPECT_TRUE(comes_true([&] { return !fs::exists(entry(1, 0)); }));
}

TEST_F(WeightCache, ADiskThatTakesNothingCostsOnlyHostMemory) {
  start();
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{1000, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const auto client = load(1);
  engine->release();
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(fs::is_empty(folder / "weights/ann"));
  EXPECT_GE(engine->status().host_bytes, ToyClient::kModelBytes);
  engine->acquire();
  EXPECT_EQ(engine->status().host_bytes, 0);
  EXPECT_EQ(client->step(), first_step(1));
}

}  // namespace
}  // namespace outboard::check
