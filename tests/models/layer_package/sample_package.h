// Packages for tests: the examples' weights, and code objects with symbols but no instructions.
#pragma once

#include <elf.h>

#include <cstring>

#include "formats/scratch_folder.h"
#include "layer_package/writer.h"
#include "models/layer_package/launch_plan.h"

namespace outboard::layer_package {

inline formats::SharedBytes bytes_of(std::string_view text) {
  const std::span bytes = std::as_bytes(std::span(text));
  return formats::SharedBytes(std::vector(bytes.begin(), bytes.end()));
}

/// A cubin for sm_90, with the section headers last.
inline std::string sample_cubin(const CodeImage& image) {
  const auto raw = [](const auto& value) {
    return std::string(reinterpret_cast<const char*>(&value), sizeof value);
  };
  std::string names(1, '\0');
  std::string symbols;
  std::string data;
  const auto add = [&](const std::string& name, uint8_t type, uint8_t other, uint64_t bytes) {
    symbols +=
        raw(Elf64_Sym{static_cast<uint32_t>(names.size()), type, other, 3, data.size(), bytes});
    names += name + '\0';
  };
  for (const std::string& kernel : image.kernels) add(kernel, STT_FUNC, 0x10, 0);
  for (const auto& [name, global] : image.globals) {
    add(name, STT_OBJECT, 0, global.bytes);
    data += raw(uint64_t{global.value});
  }
  std::string body;
  std::string sections = raw(Elf64_Shdr{});
  for (const auto& [type, bytes] :
       {std::pair{SHT_STRTAB, names}, {SHT_SYMTAB, symbols}, {SHT_PROGBITS, data}}) {
    sections += raw(Elf64_Shdr{.sh_type = static_cast<uint32_t>(type),
                               .sh_offset = sizeof(Elf64_Ehdr) + body.size(),
                               .sh_size = bytes.size(),
                               .sh_link = 1,
                               .sh_entsize = sizeof(Elf64_Sym)});
    body += bytes;
  }
  const Elf64_Ehdr header{.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, 1, 0x41, 8},
                          .e_machine = EM_CUDA,
                          .e_shoff = sizeof(Elf64_Ehdr) + body.size(),
                          .e_flags = 90 << 8,
                          .e_shentsize = sizeof(Elf64_Shdr),
                          .e_shnum = 4};
  return raw(header) + body + sections;
}

inline Global u32(uint32_t value) { return {sizeof value, value}; }

/// A layer with a prep step and this many post steps.
inline CodeImage sample_code(const std::string& name, int post_steps = 0) {
  CodeImage image{.kernels = {name, name + "_prep"},
                  .globals = {{"d4r_prep_blocks", u32(3)}, {"d4r_prep_key_slots", u32(6)}}};
  if (post_steps > 0) image.globals["d4r_grid_x"] = u32(5);
  for (int step = 1; step <= post_steps; ++step)
    image.kernels.insert(fmt::format("{}_post{}", name, step));
  return image;
}

// Offsets in a layer's record.
inline constexpr size_t kNameField = 0;
inline constexpr size_t kShiftField = 32;
inline constexpr size_t kDivisorField = 40;
inline constexpr size_t kPositionField = 48;
inline constexpr size_t kLengthField = 56;

template <typename Value>
std::string with_field(std::string file, size_t layer, size_t field, const Value& value) {
  std::memcpy(&file[16 + 64 * layer + field], &value, sizeof value);
  return file;
}

/// A folder that tests may change before they read it.
class SamplePackage : public formats::ScratchFolder {
 public:
  explicit SamplePackage(const Preset& preset) : network_(example::network_file(preset)) {
    write("hipnet.bin", network_);
    write_manifest(R"("spare_bytes": 0)");
    for (const Layer& layer : parse_network(bytes_of(network_)).layers)
      write_code(layer.name, sample_code(layer.name));
  }

  const std::string& network() const { return network_; }

  void write_code(const std::string& name, const CodeImage& image) const {
    write(code_file_name(DeviceKind::cuda, name), sample_cubin(image));
  }
  /// `members` follow those that every package here needs.
  void write_manifest(std::string_view members) const {
    write("manifest.json",
          fmt::format(R"({{"version": 1, "input_token_bytes": 32, "output_token_bytes": {}, {}}})",
                      network_[3] == 'M' ? 48 : 80, members));
  }

  LaunchPlan plan(Extent size) const {
    const Package package = read_package(path());
    return plan_launches(package, read_code(package, DeviceKind::cuda), size);
  }

 private:
  std::string network_;
};

}  // namespace outboard::layer_package
