#include "models/swin/model.h"

#include "formats/download.h"
#include "formats/mapped_file.h"
#include "models/swin/network.h"

namespace outboard::swin {
namespace {

std::unique_ptr<Network> read_network(Checkpoint& checkpoint) {
  for (const auto read : {read_ngswin, read_swinir}) {
    if (std::unique_ptr<Network> network = read(checkpoint)) {
      checkpoint.refuse_unread();
      return network;
    }
  }
  const auto& tensors = checkpoint.file().tensors;
  require(!tensors.empty(), "it holds no tensors");
  fail(ErrorCode::unsupported, "this is not NGswin, Swin2SR or SwinIR: its first tensor is {}",
       formats::printable(tensors.begin()->first));
}

}  // namespace

struct Model::Parts {
  Workspace& workspace;
  Precision precision;
  Weights weights;
  std::unique_ptr<Network> network;
  Network::Summary summary;
  std::string description;
};

Model::Model(Workspace& workspace, const std::string& name, Precision precision)
    : Model(workspace, formats::open_tensor_file(formats::locate_model(name, {"config.json"})),
            precision) {}

Model::Model(Workspace& workspace, const formats::TensorFile& file, Precision precision)
    : parts_(new Parts{workspace, precision}) {
  formats::reading(file.path.empty() ? "the model" : file.path.string(), [&] {
    Checkpoint checkpoint(file, precision, parts_->weights);
    parts_->network = read_network(checkpoint);
  });
  parts_->weights.upload(workspace);
  const Network::Summary& summary = parts_->summary = parts_->network->summary();
  parts_->description = fmt::format("{} x{}, {} channels, {} blocks", summary.architecture,
                                    summary.scale, summary.channels, summary.blocks);
}

Model::~Model() = default;

Workspace& Model::workspace() const { return parts_->workspace; }
Precision Model::precision() const { return parts_->precision; }
int Model::scale() const { return parts_->summary.scale; }
const std::string& Model::description() const { return parts_->description; }
int64_t Model::alignment() const { return parts_->summary.alignment; }
int64_t Model::padded(int64_t side) const { return parts_->network->padded(side); }

ValueId Model::apply(GraphBuilder& graph, ValueId picture) const {
  const Layout layout = graph.layout(picture);
  const auto [channels, width, height, count] = layout.shape;
  require(channels == 3 && count == 1 && width % alignment() == 0 && height % alignment() == 0,
          "the network takes one RGB picture whose sides are multiples of {}, not {}", alignment(),
          to_string(layout));
  Composer composer(graph, parts_->weights);
  return parts_->network->apply(composer, picture);
}

}  // namespace outboard::swin
