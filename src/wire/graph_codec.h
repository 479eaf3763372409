// A model's layers repeat a few dozen layouts and parameter sets, so each is sent once.
#pragma once

#include "graph/graph.h"
#include "wire/messages_generated.h"

namespace outboard::wire {

flatbuffers::Offset<schema::Graph> encode_graph(flatbuffers::FlatBufferBuilder& builder,
                                                const Graph& graph);

/// Checks the encoding only: whether the graph makes sense is for `validate` to say.
Graph decode_graph(const schema::Graph& encoded);

}  // namespace outboard::wire
