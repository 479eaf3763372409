#include "formats/json.h"
#include "formats/mapped_file.h"
#include "models/rwkv/tokenizer.h"
#include "support/expect.h"
#include "support/shared_data.h"

namespace outboard::rwkv {
namespace {

using namespace std::string_literals;  // NOLINT(google-build-using-namespace)
using Ids = std::vector<int32_t>;

constexpr std::string_view kVocabulary = R"(1 'a' 1
2 'b' 1
3 'abab' 4
4 ' ' 1
5 'a b ' 4
6 b'\x80' 1
7 '\x80' 2
8 "'\\\t\r\n" 5
9 '\u2002é\U0001f999' 9
10 '\x00' 1
)";

std::string replaced(std::string_view text, char old, std::string_view with) {
  std::string result;
  for (const char byte : text) result += byte == old ? with : std::string_view(&byte, 1);
  return result;
}

std::vector<std::string> all_tokens(const Tokenizer& tokenizer) {
  std::vector<std::string> tokens(tokenizer.size());
  for (int32_t id = 0; id < tokenizer.size(); ++id) tokens[id] = tokenizer.bytes(id);
  return tokens;
}

TEST(RwkvTokenizer, ReadsItsVocabularyHoweverThatWasSaved) {
  const std::vector<std::string> expected{
      "", "a", "b", "abab", " ", "a b ", "\x80", "\xc2\x80", "'\\\t\r\n", "\u2002é🦙", "\0"s};
  const std::string plain(kVocabulary);
  for (const std::string& text :
       {plain, replaced(plain, '\n', "\r\n"), replaced(plain, '\n', "\r"), "\xef\xbb\xbf" + plain,
        replaced(plain, '\n', " \n\n"), plain.substr(0, plain.size() - 1)}) {
    EXPECT_EQ(all_tokens(Tokenizer::parse(text)), expected);
  }
}

TEST(RwkvTokenizer, TakesTheLongestMatchAndFallsBack) {
  const Tokenizer tokenizer = Tokenizer::parse(kVocabulary);
  EXPECT_EQ(tokenizer.encode("ababa b \x80\xc2\x80"), (Ids{3, 5, 6, 7}));
  EXPECT_EQ(tokenizer.encode("aba"), (Ids{1, 2, 1}));
  EXPECT_EQ(tokenizer.decode(Ids{3, 0, 11, -1, 4}), "abab ");
  EXPECT_TRUE(check::refuses([&] { tokenizer.encode("ac"); }, "no token for the byte 0x63"));
}

TEST(RwkvTokenizer, UnescapesTheTokensOfAGgufFile) {
  const std::vector<std::string> tokens{"<s>", "\\xe4\\n", "\\'\"", "[PAD9]", "[PAD4]"};
  EXPECT_EQ(all_tokens(Tokenizer::from_gguf(tokens)),
            (std::vector<std::string>{"", "\xe4\n", "'\"", "[PAD9]"}));
}

TEST(RwkvTokenizer, NamesTheFaultInAVocabulary) {
  const std::vector<std::pair<std::string, const char*>> faults{
      {"1 'a' 1\r\n2 'b", "line 2: expected an id, a quoted token and its length"},
      {"1 'a' 1\n3 'b' 1", "line 2: the id is 3 where 2 is due"},
      {"1 '\xe9' 2", "has 1 bytes, not 2"},
      {"1 'a' 1\n2 b'a' 1", "tokens 1 and 2 are the same"},
      {"1 '\\x4' 1", "needs 2 hex digits"},
      {"1 '\\ud800' 3", "U+D800 is no character"},
      {"1 b'\\u0041' 1", "the escape \\u is unknown"},
      {"1 'a\\' 1", "ends in a backslash"},
      {"\xff\xfe"
       "1\0 \0"s,
       "not UTF-8"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
      {"\n", "no tokens"}};
  for (const auto& fault : faults) {
    EXPECT_TRUE(check::refuses([&] { Tokenizer::parse(fault.first); }, fault.second));
  }
}

TEST(Utf8Stream, HoldsBackAnUnfinishedCharacter) {
  Utf8Stream stream;
  EXPECT_EQ(stream.append("a\xf0\x9f"), "a");
  EXPECT_EQ(stream.append("\xa6"), "");
  EXPECT_EQ(stream.append("\x99 \xc3"), "🦙 ");
  EXPECT_EQ(stream.finish(), "\ufffd");
  EXPECT_EQ(stream.finish(), "");
}

TEST(Utf8Stream, ReplacesBadBytesAlikeWhereverTheyAreSplit) {
  // A stray byte, a broken character, an overlong one, a surrogate, and one past the last.
  const std::string bytes = "\x80|\xe4\xbd|\xe0\x80|\xed\xa0|\xf4\x90|\xc0\xff|你\U0010ffff";
  for (size_t cut = 0; cut <= bytes.size(); ++cut) {
    Utf8Stream stream;
    std::string text = stream.append(bytes.substr(0, cut));
    text += stream.append(bytes.substr(cut));
    EXPECT_EQ(text, replaced("?|?|??|??|??|??|你\U0010ffff", '?', "\ufffd")) << cut;
  }
}

TEST(RwkvTokenizer, GivesTheKnownIdsOnSharedData) {
  const auto cases_file = check::shared_file("rwkv/data/tokenizer-cases.json");
  if (!std::filesystem::exists(cases_file)) GTEST_SKIP() << cases_file << " is absent";
  const Tokenizer tokenizer = Tokenizer::load(cases_file.parent_path() / kVocabularyFile);
  EXPECT_EQ(tokenizer.size(), 65530);
  const auto cases = formats::Json::parse(formats::map_file(cases_file).text());
  ASSERT_EQ(cases.children().size(), 15U);
  for (const formats::Json& entry : cases.children()) {
    const std::string& hex = entry.at("hex").text();
    std::string text;
    for (size_t i = 0; i < hex.size(); i += 2) {
      text += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
    }
    Ids ids;
    for (const formats::Json& id : entry.at("ids").children()) ids.push_back(id.integer());
    EXPECT_EQ(tokenizer.encode(text), ids) << text;
    EXPECT_EQ(tokenizer.decode(ids), text);
  }
  for (int32_t id = 1; id < tokenizer.size(); ++id) {
    ASSERT_EQ(tokenizer.encode(tokenizer.bytes(id)), Ids{id});
  }
}

}  // namespace
}  // namespace outboard::rwkv
