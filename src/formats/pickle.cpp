#include "formats/pickle.h"

#include <map>

namespace outboard::formats {
namespace {

// The instructions of protocols 2 to 5 that build data, by their names in Python's `pickletools`.
enum class Opcode : uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binpersid = 'Q',
  reduce = 'R',
  binstring = 'T',
  short_binstring = 'U',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  build = 'b',
  global = 'c',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  short_binunicode = 0x8c,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
};

class Unpickler {
 public:
  Unpickler(ByteReader& reader, bool (*is_allowed)(std::string_view))
      : reader_(reader), is_allowed_(is_allowed) {}

  Pickle run() && {
    for (size_t steps = 0; steps < kMostSteps; ++steps) {
      const auto opcode = reader_.number<Opcode>();
      if (opcode == Opcode::stop) {
        pickle_.root = &top();
        return std::move(pickle_);
      }
      step(opcode);
    }
    fail(ErrorCode::invalid_argument, "the pickle has more than {} instructions", kMostSteps);
  }

 private:
  using Kind = PickleValue::Kind;
  using Items = std::vector<const PickleValue*>;

  // A tensor takes about 30.
  static constexpr size_t kMostSteps = size_t{4} << 20;
  static constexpr std::string_view kOrderedDict = "collections.OrderedDict";

  void step(Opcode opcode) {
    switch (opcode) {
      using enum Opcode;
      case proto: reader_.number<uint8_t>(); return;
      case frame: reader_.number<uint64_t>(); return;
      case mark: return marks_.push_back(stack_.size());

      case binfloat: reader_.number<double>(); [[fallthrough]];
      case none: return push({});
      case newtrue: return push({Kind::integer, 1});
      case newfalse: return push({Kind::integer, 0});
      case binint: return push({Kind::integer, reader_.number<int32_t>()});
      case binint1: return push({Kind::integer, reader_.number<uint8_t>()});
      case binint2: return push({Kind::integer, reader_.number<uint16_t>()});
      case long1: return push_long(reader_.counted_text<uint8_t>());
      case binunicode:
      case binstring:
      case binbytes: return push_text(reader_.counted_text<uint32_t>());
      case short_binunicode:
      case short_binstring:
      case short_binbytes: return push_text(reader_.counted_text<uint8_t>());

      case empty_tuple:
      case empty_list: return push_items(Kind::sequence, 0);
      case empty_dict: return push_items(Kind::dictionary, 0);
      case tuple1: return push_items(Kind::sequence, 1);
      case tuple2: return push_items(Kind::sequence, 2);
      case tuple3: return push_items(Kind::sequence, 3);
      case tuple: return push_items(Kind::sequence, count_since_mark());
      case append: return extend(Kind::sequence, 1);
      case appends: return extend(Kind::sequence, count_since_mark());
      case setitem: return extend(Kind::dictionary, 2);
      case setitems: return extend(Kind::dictionary, count_since_mark());

      case binput: return remember(reader_.number<uint8_t>());
      case long_binput: return remember(reader_.number<uint32_t>());
      case memoize: return remember(memo_.size());
      case binget: return recall(reader_.number<uint8_t>());
      case long_binget: return recall(reader_.number<uint32_t>());

      case global: {
        const std::string module = line();
        return push_global(module + "." + line());
      }
      case stack_global: {
        const Items names = pop(2);
        return push_global(names[0]->as(Kind::text).text + "." + names[1]->as(Kind::text).text);
      }
      case reduce: return push_call();
      case build: return drop_attributes();
      case binpersid: return push_items(Kind::reference, 1);
      case stop: return;
    }
    fail(ErrorCode::invalid_argument,
         "the pickle's instruction {:#04x} at byte {} is refused: only plain data is read",
         static_cast<int>(opcode), reader_.position() - 1);
  }

  size_t available() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  PickleValue& top() {
    require(available() > 0, "the pickle is damaged: its stack is empty");
    return *stack_.back();
  }

  Items pop(size_t count) {
    require(available() >= count, "the pickle is damaged: its stack is empty");
    Items items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  size_t count_since_mark() {
    require(!marks_.empty(), "the pickle is damaged: a mark is missing");
    const size_t count = available();
    marks_.pop_back();
    return count;
  }

  void push(PickleValue value) { stack_.push_back(&pickle_.values.emplace_back(std::move(value))); }
  void push_text(std::string_view text) { push({.kind = Kind::text, .text = std::string(text)}); }
  void push_items(Kind kind, size_t count) { push({.kind = kind, .items = pop(count)}); }

  void push_long(std::string_view bytes) {
    if (bytes.size() > sizeof(int64_t)) return push({});
    int64_t value = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::memcpy(&value, bytes.data(), bytes.size());
    push({Kind::integer, value});
  }

  void push_global(std::string name) {
    require(name == kOrderedDict || is_allowed_(name),
            "the pickle asks for {}, which could run code: only tensors and plain data are read",
            name);
    push({.kind = Kind::global, .text = std::move(name)});
  }

  void push_call() {
    push_items(Kind::call, 2);
    const PickleValue& arguments = top().item(1, Kind::sequence);
    if (top().item(0, Kind::global).text != kOrderedDict) return;
    require(arguments.items.empty(), "pickles from Python 2 are not supported");
    top() = {.kind = Kind::dictionary};
  }

  void extend(Kind kind, size_t count) {
    require(kind != Kind::dictionary || count % 2 == 0, "the pickle is damaged: a key is unpaired");
    const Items items = pop(count);
    top().as(kind);
    top().items.insert(top().items.end(), items.begin(), items.end());
  }

  // A state dictionary has attributes, which hold only the versions of its modules.
  void drop_attributes() {
    pop(1);
    top().as(Kind::dictionary);
  }

  void remember(size_t slot) { memo_[slot] = &top(); }

  void recall(size_t slot) {
    const auto found = memo_.find(slot);
    require(found != memo_.end(), "the pickle is damaged: it never stored object {}", slot);
    stack_.push_back(found->second);
  }

  std::string line() {
    const size_t length = std::min(reader_.rest().find('\n'), reader_.rest().size());
    return std::string(reader_.text(length + 1).substr(0, length));
  }

  ByteReader& reader_;
  bool (*is_allowed_)(std::string_view);
  Pickle pickle_;
  std::vector<PickleValue*> stack_;
  std::vector<size_t> marks_;
  std::map<size_t, PickleValue*> memo_;
};

}  // namespace

const PickleValue& PickleValue::as(Kind expected) const {
  require(kind == expected, "the pickle is damaged: a value is of the wrong kind");
  return *this;
}

const PickleValue& PickleValue::item(size_t index, Kind expected) const {
  require(index < items.size(), "the pickle is damaged: a tuple is too short");
  return items[index]->as(expected);
}

Pickle read_pickle(ByteReader& reader, bool (*is_allowed)(std::string_view global)) {
  return Unpickler(reader, is_allowed).run();
}

}  // namespace outboard::formats
