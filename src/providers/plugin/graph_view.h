#pragma once

// What a plugin sees of a graph: standard ONNX at the model's own opsets, as ONNX Runtime would show it. A
// node that those cannot express stays in the picture, so that the plugin knows what depends on what, but as
// an operator that no plugin knows.

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "c_api/hosting/attributes.h"
#include "c_api/type_info.h"
#include "c_api/value.h"
#include "graph/graph.h"
#include "providers/provider.h"

struct OrtGraph;
struct OrtNode;

struct OrtValueInfo {
  struct Consumer {
    const OrtNode* node;
    /// -1 if only the node's subgraphs read the value.
    int64_t input;
  };

  /// Made on first use, since it may need a copy. Null unless this is a constant.
  const OrtValue* value() const;

  std::string name;
  OrtTypeInfo type;
  sardonyx::Edge* source = nullptr;
  std::optional<sardonyx::Tensor> constant;
  const OrtNode* producer = nullptr;
  size_t producer_output = 0;
  std::vector<Consumer> consumers;
  bool is_input = false;
  bool is_output = false;
  bool is_from_outer_scope = false;

 private:
  mutable std::once_flag made_;
  mutable std::optional<OrtValue> value_;
};

struct OrtNode {
  size_t id = 0;
  std::string name;
  std::string op;
  std::string domain;
  int since_version = 1;
  /// Null where an optional one is left out.
  std::vector<const OrtValueInfo*> inputs;
  std::vector<const OrtValueInfo*> outputs;
  std::vector<const OrtValueInfo*> implicit_inputs;
  std::vector<OrtOpAttr> attributes;
  /// All that the operator has, set or not.
  std::vector<std::string> attribute_names;
  /// Each is named for its attribute.
  std::vector<std::unique_ptr<OrtGraph>> subgraphs;
  /// As in `onnx::OperatorVersion`.
  std::string_view type_parameters;
  const OrtGraph* graph = nullptr;
  /// The provider that has it already.
  std::optional<std::string> provider;

  /// Null for one that a plugin has made, which owns its values.
  sardonyx::Node* source = nullptr;
  std::vector<std::unique_ptr<OrtValueInfo>> own_values;
  /// Empty if it is shown as it is.
  std::string disguised_because;
};

namespace sardonyx::plugin {

/// Where ONNX Runtime has the operators that take images with their channels last.
inline constexpr std::string_view kChannelsLastDomain = "com.ms.internal.nhwc";

/// Has only the sizes that are numbers, or have a name in the model.
ValueInfo describe_type(const Type& type);

/// What the views of one model share.
struct ViewedModel {
  /// Infers the model's graph, and gives its nodes and values the unique names that ONNX asks for.
  explicit ViewedModel(const PlainModel& plain);

  /// Does so again, after nodes have been added.
  void name_uniquely() const;

  const onnx::Model& model;
  std::filesystem::path path;
  int64_t ir_version;
  std::map<std::string, int64_t, std::less<>> opsets;
  Metadata metadata;
  /// By the name of an output, so that a node keeps its id when it moves into a region.
  std::unordered_map<std::string, size_t> node_ids;
};

}  // namespace sardonyx::plugin

struct OrtGraph {
 public:
  /// All of `graph`, which is a subgraph of `owner` unless that is null.
  OrtGraph(sardonyx::plugin::ViewedModel& model, std::string name, const sardonyx::Graph& graph,
           const OrtNode* owner = nullptr);
  /// Some of `whole`'s nodes. What they take from the rest are its inputs, and what they give are its
  /// outputs.
  OrtGraph(const OrtGraph& whole, std::span<const OrtNode* const> chosen);
  OrtGraph(const OrtGraph&) = delete;
  OrtGraph& operator=(const OrtGraph&) = delete;

  sardonyx::plugin::ViewedModel& model;
  std::string name;
  const OrtNode* parent = nullptr;
  std::vector<const OrtValueInfo*> inputs;
  std::vector<const OrtValueInfo*> outputs;
  std::vector<OrtValueInfo*> initializers;
  std::deque<OrtNode> nodes;

 private:
  OrtValueInfo* value_for(sardonyx::Edge* edge);
  void add_input(sardonyx::Edge* edge);
  void add_output(sardonyx::Edge* edge);
  void add_node(sardonyx::Node& source);
  /// Returns the node's inputs in its standard form, or else disguises it.
  std::vector<sardonyx::Edge*> describe(OrtNode& node);

  std::unordered_map<const sardonyx::Edge*, OrtValueInfo> values_;
};
