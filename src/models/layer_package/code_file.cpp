#include "models/layer_package/code_file.h"

#include <algorithm>

#include "formats/byte_reader.h"
#include "models/layer_package/elf.h"

namespace outboard::layer_package {
namespace {

using formats::ByteReader;
using formats::SharedBytes;

constexpr std::string_view kBundleMagic = "__CLANG_OFFLOAD_BUNDLE__";
constexpr uint64_t kMostBundleEntries = 64;
constexpr int kMostAttributes = 1024;
constexpr size_t kMostSymbols = size_t{1} << 14;
constexpr size_t kMostNameBytes = 256;     // Longer names are cut; none that matters is.
constexpr uint8_t kCudaKernelFlag = 0x10;  // In a symbol's `other`.

// A kernel's attributes are a list in a section of their own.
constexpr uint32_t kCudaInfoSection = elf::kFirstOfProcessor;
constexpr uint8_t kCudaValueIsLength = 4;
constexpr uint8_t kCudaArgumentBytes = 0x19;

struct CudaAttribute {
  uint8_t form;
  uint8_t meaning;
  uint16_t value;
};

class ElfImage {
 public:
  ElfImage(const SharedBytes& bytes, DeviceKind vendor) : file_(bytes), vendor_(vendor) {
    const bool cuda = vendor == DeviceKind::cuda;
    require(bytes.text().starts_with(elf::kMagic), "it is not a code object, as `{}` makes",
            cuda ? "nvcc -cubin" : "hipcc --genco --no-offload-compress");
    header_ = file_.number<elf::Header>();
    require(header_.word_size == elf::k64Bits && header_.byte_order == elf::kLittleEndian &&
                header_.machine == (cuda ? elf::kCudaMachine : elf::kAmdGpuMachine),
            "it is not code for {}'s GPUs", cuda ? "NVIDIA" : "AMD");
    for (const auto& segment : table<elf::Segment>(header_.segments_offset, header_.segment_count,
                                                   header_.segment_bytes)) {
      file_.bytes_at(segment.offset, segment.file_bytes);
    }
    sections_ =
        table<elf::Section>(header_.sections_offset, header_.section_count, header_.section_bytes);
    for (const elf::Section& each : sections_) {
      const SharedBytes inside = contents(each);
      if (cuda && each.type == kCudaInfoSection) read_attributes(inside, each.info);
    }
  }

  CodeImage describe() const {
    CodeImage image{vendor_ == DeviceKind::cuda ? cuda_target() : amd_target()};
    auto found = std::ranges::find(sections_, elf::kSymbols, &elf::Section::type);
    if (found == sections_.end())
      found = std::ranges::find(sections_, elf::kDynamicSymbols, &elf::Section::type);
    require(found != sections_.end(), "it has no table of symbols");
    const uint64_t count = found->bytes / sizeof(elf::Symbol);
    require(count <= kMostSymbols, "it has {} symbols, and may have {}", count, kMostSymbols);
    const SharedBytes names = contents(section(found->link));
    for (const auto& symbol : table<elf::Symbol>(found->offset, count, found->entry_bytes)) {
      if (!symbol.lies_in_a_section()) continue;
      require(symbol.name < names.size(), "a symbol's name lies outside the table of names");
      const std::string_view name = names.text().substr(symbol.name, kMostNameBytes);
      add(image, symbol, std::string(name.substr(0, name.find('\0'))));
    }
    return image;
  }

 private:
  template <typename Entry>
  std::vector<Entry> table(uint64_t offset, uint64_t count, uint64_t entry_bytes) const {
    if (count == 0) return {};
    require(entry_bytes == sizeof(Entry), "it is damaged: a table has entries of {} bytes",
            entry_bytes);
    const SharedBytes bytes = file_.bytes_at(offset, count * sizeof(Entry));
    std::vector<Entry> entries(count);
    std::memcpy(entries.data(), bytes.data(), bytes.size());
    return entries;
  }

  const elf::Section& section(size_t index) const {
    require(index < sections_.size(), "it is damaged: it has no section {}", index);
    return sections_[index];
  }

  SharedBytes contents(const elf::Section& of) const {
    return of.type == elf::kZeros ? SharedBytes() : file_.bytes_at(of.offset, of.bytes);
  }

  void read_attributes(const SharedBytes& list, uint32_t code_section) {
    ByteReader reader(list, "a section");
    for (int count = 0; count < kMostAttributes && !reader.rest().empty(); ++count) {
      const auto attribute = reader.number<CudaAttribute>();
      if (attribute.form == kCudaValueIsLength) {
        reader.text(attribute.value);
      } else if (attribute.meaning == kCudaArgumentBytes) {
        argument_bytes_[code_section] = attribute.value;
      }
    }
  }

  void add(CodeImage& image, const elf::Symbol& symbol, const std::string& name) const {
    const int type = symbol.type();
    if (vendor_ == DeviceKind::cuda && type == elf::kFunction) {
      if ((symbol.other & kCudaKernelFlag) == 0) return;
      image.kernels.insert(name);
      const auto stated = argument_bytes_.find(symbol.section);
      if (stated != argument_bytes_.end()) image.argument_bytes[name] = stated->second;
    } else if (vendor_ == DeviceKind::hip && name.ends_with(".kd")) {  // A kernel's descriptor.
      image.kernels.insert(name.substr(0, name.rfind('.')));
    } else if (type == elf::kObject) {
      image.globals[name] = {symbol.bytes, first_value(symbol)};
    }
  }

  uint32_t first_value(const elf::Symbol& symbol) const {
    const elf::Section& home = section(symbol.section);
    if (home.type == elf::kZeros) return 0;
    uint32_t value = 0;
    const SharedBytes bytes =
        ByteReader(contents(home), "a section")
            .bytes_at(symbol.value - home.address, std::min<uint64_t>(symbol.bytes, sizeof value));
    std::ranges::copy(bytes, reinterpret_cast<std::byte*>(&value));
    return value;
  }

  std::string cuda_target() const {
    const int shift = header_.system_version < 8 ? 0 : 8;
    return fmt::format("sm_{}", (header_.flags >> shift) & 0xff);
  }

  // The metadata names it. The header has a number only, which would need a table of all cards.
  std::string amd_target() const {
    constexpr std::string_view kTriple = "amdgcn-amd-amdhsa--";
    const auto notes = std::ranges::find(sections_, elf::kNotes, &elf::Section::type);
    const std::string_view text = notes == sections_.end() ? "" : contents(*notes).text();
    const size_t start = text.find(kTriple);
    require(start != text.npos, "it names no target: code objects before version 4 are not read");
    const std::string_view rest = text.substr(start + kTriple.size(), 32);
    return std::string(
        rest.substr(0, rest.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-")));
  }

  ByteReader file_;
  DeviceKind vendor_;
  elf::Header header_{};
  std::vector<elf::Section> sections_;
  std::map<uint32_t, uint32_t> argument_bytes_;  // By the section of a kernel's code.
};

std::vector<CodeImage> parse_bundle(const SharedBytes& bytes) {
  ByteReader reader(bytes);
  reader.text(kBundleMagic.size());
  const auto entries = reader.number<uint64_t>();
  require(entries <= kMostBundleEntries, "it is damaged: it claims {} parts", entries);
  std::vector<CodeImage> images;
  for (uint64_t entry = 0; entry < entries; ++entry) {
    const auto offset = reader.number<uint64_t>();
    const SharedBytes part = reader.bytes_at(offset, reader.number<uint64_t>());
    if (!reader.counted_text<uint64_t>().starts_with("host"))
      images.push_back(ElfImage(part, DeviceKind::hip).describe());
  }
  require(!images.empty(), "it is a bundle with no code for a GPU");
  return images;
}

}  // namespace

std::vector<CodeImage> parse_code_file(const SharedBytes& bytes, DeviceKind vendor) {
  if (vendor == DeviceKind::hip && bytes.text().starts_with(kBundleMagic))
    return parse_bundle(bytes);
  return {ElfImage(bytes, vendor).describe()};
}

bool runs_on(std::string_view target, std::string_view card) {
  if (target.starts_with("sm_")) {  // The same generation, and no older within it.
    return target.size() == card.size() && card.starts_with(target.substr(0, target.size() - 1)) &&
           target.back() <= card.back();
  }
  constexpr std::string_view kGeneric = "-generic";  // gfx10-3-generic is for every gfx103x.
  if (!target.ends_with(kGeneric)) return target == card;
  std::string family(target.substr(0, target.size() - kGeneric.size()));
  std::erase(family, '-');
  return card.starts_with(family);
}

}  // namespace outboard::layer_package
