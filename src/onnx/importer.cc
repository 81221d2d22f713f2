#include <algorithm>
#include <cctype>
#include <set>
#include <unordered_map>

#include "onnx/inventory.h"
#include "onnx/model.h"
#include "onnx/node_form.h"
#include "onnx/node_order.h"
#include "onnx/tensor_reader.h"
#include "onnx/upgrade.h"
#include "tensor/values.h"

namespace sardonyx::onnx {
namespace {

/// How many nodes the calls of model-local functions may expand to.
constexpr int64_t kMostInlinedNodes = 1'000'000;
/// By how much memory their names, inputs and attributes may outgrow the functions' own attributes.
constexpr size_t kMostInlinedBytes = size_t{256} << 20;

/// The outer values that the subgraphs of one node use, in order of first use.
struct Captures {
  std::vector<Edge*> outer;
  std::unordered_map<const Edge*, size_t> positions;
};

/// The names in view at one place: a graph, a subgraph, or the body of a function that is being inlined.
struct Scope {
  Graph* graph;
  const Opsets* opsets;
  /// The attributes of the function call that this lies in.
  const AttributeTable* arguments = nullptr;
  /// For a subgraph.
  Scope* outer = nullptr;
  Captures* captures = nullptr;
  size_t declared_inputs = 0;
  int depth = 0;
  std::unordered_map<std::string_view, Edge*> edges = {};

  /// Gives the subgraph an input for every capture so far.
  void add_capture_inputs() const {
    while (graph->inputs().size() < declared_inputs + captures->outer.size()) {
      graph->add_input(captures->outer[graph->inputs().size() - declared_inputs]->name, {});
    }
  }

  /// Null for an optional value that is left out.
  Edge* find(std::string_view name) {
    if (name.empty()) return nullptr;
    if (const auto known = edges.find(name); known != edges.end()) return known->second;
    require(outer != nullptr, "the value '{}' is used, but no input, initializer or node defines it", name);
    Edge* edge = outer->find(name);
    if (edge != nullptr && edge->constant) {
      edge = graph->add_constant(*edge->constant, edge->name);
    } else if (edge != nullptr) {
      const auto [position, is_new] = captures->positions.try_emplace(edge, captures->outer.size());
      if (is_new) captures->outer.push_back(edge);
      add_capture_inputs();
      edge = graph->inputs()[declared_inputs + position->second];
    }
    return edges[name] = edge;
  }
  std::vector<Edge*> find_all(const std::vector<std::string_view>& names) {
    return transformed(names, [&](std::string_view name) { return find(name); });
  }
};

/// The declared type with its fixed sizes; the others are unknown.
Type declared_type(const TypeProto& proto) {
  Type type = proto.type;
  if (!proto.shape) return type;
  type.shape =
      transformed(*proto.shape, [](const Dimension& axis) { return axis.size ? *axis.size : Dim(); });
  return type;
}

/// The axis of an input, with the size that the settings give to its name or its denotation.
Dimension overridden(const Dimension& declared, std::string_view denotation, const ImportSettings& settings) {
  Dimension axis = declared;
  const auto fix = [&](std::string_view label, int64_t size) {
    require(size >= 0, "the dimension '{}' cannot be set to {}", label, size);
    require(axis.size.value_or(size) == size,
            "the dimension '{}' cannot be set to {}, since the model or another override makes it {}", label,
            size, axis.size.value_or(size));
    axis = {size, {}};
  };
  const auto named = settings.dimensions.find(declared.name);
  if (!declared.name.empty() && named != settings.dimensions.end()) fix(named->first, named->second);
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const auto& [label, size] : settings.denoted_dimensions) {
    if (!label.empty() && std::ranges::equal(label, denotation, {}, lower, lower)) fix(label, size);
  }
  return axis;
}

/// Roughly what a name in a list costs, once imported.
constexpr size_t kBytesOfMention = 32;

size_t bytes_of(const std::vector<std::string_view>& names) {
  size_t bytes = 0;
  for (const std::string_view name : names) bytes += kBytesOfMention + name.size();
  return bytes;
}

/// Without the nodes of a graph, which count as they are imported.
size_t bytes_of(const AttributeProto& attribute) {
  size_t bytes = kBytesOfMention + attribute.name.size() + attribute.text.size() +
                 bytes_of(attribute.message) + std::span(attribute.reals).size_bytes() +
                 std::span(attribute.integers).size_bytes() + bytes_of(attribute.strings);
  if (!attribute.graph) return bytes;
  for (const TensorProto& tensor : attribute.graph->initializers)
    bytes += sizeof(Edge) + bytes_of(tensor.message);
  for (const auto* values : {&attribute.graph->inputs, &attribute.graph->outputs}) {
    for (const ValueInfoProto& value : *values) bytes += sizeof(Edge) + value.name.size();
  }
  return bytes;
}

class Importer {
 public:
  Importer(const ModelProto& proto, SourceBytes& source, const ImportSettings& settings)
      : proto_(proto),
        source_(source),
        settings_(settings),
        tensors_(source, settings.model_path, settings.data_folder, settings.data_files) {}

  std::unique_ptr<Model> run() {
    model_->metadata = proto_.metadata;
    for (const auto& [key, function] : proto_.functions) allow_attributes_of(function.nodes);
    Scope scope{&model_->graph, &proto_.opsets};
    import_initializers(proto_.graph, scope);
    import_model_inputs(scope);
    import_body(proto_.graph, scope);
    if (has_layout_ops_)
      model_->warning = restore_standard_layout(model_->graph, source_, settings_.block_sizes);
    model_->outputs = transformed(proto_.graph.outputs, describe);
    model_->data_files = tensors_.data_files();
    for (const auto& [name, value] : settings_.initializers) {
      if (!replaced_.contains(name)) model_->unknown_initializers.push_back(name);
    }
    return std::move(model_);
  }

 private:
  Tensor initializer(const TensorProto& tensor) {
    const auto given = settings_.initializers.find(std::string(tensor.name));
    if (given == settings_.initializers.end()) return tensors_.read(tensor);
    replaced_.insert(tensor.name);
    return tensors_.read_instead(tensor, given->second.is_dense() ? given->second : given->second.clone());
  }

  void import_initializers(const GraphProto& graph, Scope& scope) {
    const auto define = [&](std::string_view name, Tensor value) {
      scope.edges[name] = scope.graph->add_constant(std::move(value), std::string(name));
    };
    for (const TensorProto& tensor : graph.initializers) define(tensor.name, initializer(tensor));
    for (const SparseTensorProto& tensor : graph.sparse_initializers)
      define(tensor.values.name, tensors_.read(tensor));
  }

  void import_model_inputs(Scope& scope) {
    std::vector<const ValueInfoProto*> with_defaults;
    for (const ValueInfoProto& input : proto_.graph.inputs) {
      if (const auto known = scope.edges.find(input.name); known == scope.edges.end()) {
        model_->inputs.push_back(import_model_input(input, scope));
      } else {
        require(known->second->constant.has_value(), "two inputs are named '{}'", input.name);
        // Before IR version 4 every initializer had to be listed as an input, and is a constant all the same.
        if (proto_.ir_version >= 4) with_defaults.push_back(&input);
      }
    }
    for (const ValueInfoProto* input : with_defaults) {
      const std::optional<Tensor>& value = scope.edges[input->name]->constant;
      require(value.has_value(), "two inputs are named '{}'", input->name);
      model_->defaults.push_back(value->clone());
      model_->overridable_initializers.push_back(import_model_input(*input, scope));
    }
  }

  ValueInfo import_model_input(const ValueInfoProto& input, Scope& scope) {
    require(input.type && input.type->type.element != ElementType::kUndefined, "the input '{}' has no type",
            input.name);
    ValueInfo info = describe(input);
    Type type = input.type->type;
    if (info.shape) {
      type.shape.emplace();
      for (size_t i = 0; i < info.shape->size(); ++i) {
        Dimension& axis = (*info.shape)[i];
        axis = overridden(axis, input.type->denotations[i], settings_);
        type.shape->push_back(axis.size ? Dim(*axis.size) : model_->symbols.new_input_symbol(axis.name));
      }
    }
    scope.edges[input.name] = scope.graph->add_input(info.name, std::move(type));
    return info;
  }

  void import_body(const GraphProto& graph, Scope& scope) {
    for (const NodeProto* node : in_running_order(graph.nodes)) import_node(*node, scope, &graph);
    for (const ValueInfoProto& output : graph.outputs) {
      Edge* edge = scope.find(output.name);
      require(edge != nullptr, "a graph's output has no name or no value");
      scope.graph->add_output(edge);
    }
  }

  /// `graph` is null in a function.
  void import_node(const NodeProto& node, Scope& scope, const GraphProto* graph) {
    std::vector<Edge*> outputs;
    try {
      std::vector<Edge*> inputs = scope.find_all(node.inputs);
      AttributeTable attributes = resolve_attributes(node, scope);
      if (scope.arguments != nullptr) count_inlined(node, attributes);
      const FunctionProto* function = proto_.function_of(node);
      // The standard leaves names that start with two underscores to tools, for their own notes.
      if (function == nullptr)
        std::erase_if(attributes, [](const auto& attribute) { return attribute.first.starts_with("__"); });
      if (settings_.custom && settings_.custom->has(node)) {
        Attributes values;
        for (const auto& [name, attribute] : attributes)
          values.set(std::string(name), attribute_value(*attribute));
        const CustomReader::Source source{node, *scope.opsets, graph};
        outputs = settings_.custom->read(source, std::move(inputs), std::move(values), *scope.graph, *model_)
                      .outputs;
      } else if (function != nullptr) {
        outputs = inline_function(*function, inputs, attributes, scope);
      } else if (node.domain.empty() && node.op_type == "Constant") {
        outputs = {scope.graph->add_constant(constant_value(attributes))};
      } else {
        outputs = import_operator(node, std::move(inputs), std::move(attributes), scope, graph);
      }
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i].empty()) continue;
        require(i < outputs.size() && outputs[i] != nullptr, "it has no output {}", i);
        if (outputs[i]->name.empty()) outputs[i]->name = node.outputs[i];
        scope.edges[node.outputs[i]] = outputs[i];
      }
    } catch (const Error& error) {
      if (std::exchange(error_names_its_node_, true)) throw;
      const std::string_view name = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
      fail(error.code(), "{} node '{}': {}", node.op_type, name, error.what());
    }
  }

  static AttributeTable resolve_attributes(const NodeProto& node, const Scope& scope) {
    AttributeTable table;
    for (const AttributeProto& attribute : node.attributes) {
      const AttributeProto* value = &attribute;
      if (!attribute.reference.empty()) {
        if (scope.arguments == nullptr || !scope.arguments->contains(attribute.reference)) continue;
        value = scope.arguments->at(attribute.reference);
      }
      require(table.emplace(attribute.name, value).second, "it has the attribute '{}' twice", attribute.name);
    }
    return table;
  }

  std::vector<Edge*> inline_function(const FunctionProto& function, const std::vector<Edge*>& inputs,
                                     AttributeTable arguments, const Scope& caller) {
    require(caller.depth < kMostNesting, "functions call each other deeper than the limit of {}",
            kMostNesting);
    require(inputs.size() <= function.inputs.size(), "it has {} inputs, but its function takes {}",
            inputs.size(), function.inputs.size());
    for (const AttributeProto& fallback : function.defaults) arguments.try_emplace(fallback.name, &fallback);
    Scope scope{.graph = caller.graph,
                .opsets = &function.opsets,
                .arguments = &arguments,
                .depth = caller.depth + 1};
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      scope.edges[function.inputs[i]] = i < inputs.size() ? inputs[i] : nullptr;
    }
    count_inlined(function.nodes);
    count_inlined(bytes_of(function.inputs) + bytes_of(function.outputs) +
                  kBytesOfMention * arguments.size());
    for (const NodeProto* node : in_running_order(function.nodes)) import_node(*node, scope, nullptr);
    return scope.find_all(function.outputs);
  }

  void count_inlined(const std::vector<NodeProto>& nodes) {
    inlined_nodes_ += std::ssize(nodes) + 1;
    require(inlined_nodes_ <= kMostInlinedNodes, "functions expand to more than the limit of {} nodes",
            kMostInlinedNodes);
  }

  void count_inlined(const NodeProto& node, const AttributeTable& attributes) {
    size_t bytes = node.name.size() + bytes_of(node.inputs) + bytes_of(node.outputs) +
                   kBytesOfMention * node.attributes.size();
    for (const auto& [name, attribute] : attributes) bytes += bytes_of(*attribute);
    count_inlined(bytes);
  }

  /// A function may hold weights of any size.
  void allow_attributes_of(const std::vector<NodeProto>& nodes) {
    for (const NodeProto& node : nodes) {
      for (const AttributeProto& attribute : node.attributes) {
        inlined_bytes_left_ += 2 * bytes_of(attribute);
        if (attribute.graph) allow_attributes_of(attribute.graph->nodes);
      }
    }
  }

  void count_inlined(size_t bytes) {
    require(bytes <= inlined_bytes_left_,
            "functions expand to more than the limit of {} bytes of names and attributes", kMostInlinedBytes);
    inlined_bytes_left_ -= bytes;
  }

  std::vector<Edge*> import_operator(const NodeProto& proto, std::vector<Edge*> inputs, AttributeTable table,
                                     Scope& scope, const GraphProto* graph) {
    const auto opset = scope.opsets->find(proto.domain);
    require(opset != scope.opsets->end(), "the model imports no opset for its domain '{}'", proto.domain);
    // In files of our own format, standard nodes carry the optimiser's attributes too.
    if (!proto_.opsets.contains(domains::sardonyx)) forms_.check(proto, opset->second, table);
    NodeDraft draft{proto.op_type, std::move(inputs), {}};
    std::vector<std::pair<std::string_view, const GraphProto*>> bodies;
    for (const auto& [name, attribute] : table) {
      if (attribute->graph) {
        bodies.emplace_back(name, attribute->graph.get());
      } else {
        draft.attributes.set(std::string(name), attribute_value(*attribute));
      }
    }
    const std::string name(proto.name);
    Builder builder(*scope.graph, name, nullptr);

    // Trailing outputs without a name are left out, except where their number has a meaning.
    const OpDef* op = operator_for(proto.domain, proto.op_type);
    require(op != nullptr, "the operator is not supported");
    has_layout_ops_ = has_layout_ops_ || is_layout_domain(proto.domain);
    const Arity arity = op->signature.outputs;
    int output_count = static_cast<int>(proto.outputs.size());
    while (arity.most != kVariadic && output_count > arity.least && proto.outputs[output_count - 1].empty()) {
      --output_count;
    }
    if (proto.domain.empty()) upgrade(draft, opset->second, output_count, builder);
    if (bodies.size() == 1) add_output_hints(*bodies[0].second, draft.attributes);
    if (graph != nullptr && proto.op_type == "EPContext")
      add_declared_outputs(proto, *graph, draft.attributes);

    Captures captures;
    std::vector<Subgraph> subgraphs = import_subgraphs(bodies, proto.op_type == "Loop", captures, scope);
    for (size_t i = 0; i < bodies.size() && proto.domain == domains::microsoft; ++i)
      add_input_hints(*bodies[i].second, subgraphs[i], draft.attributes);
    require(std::ssize(draft.inputs) >= op->signature.inputs.least || captures.outer.empty(),
            "it has too few inputs");
    draft.inputs.insert(draft.inputs.end(), captures.outer.begin(), captures.outer.end());
    Node* node =
        scope.graph->add_node(*op, name, std::move(draft.inputs), output_count, std::move(draft.attributes));
    node->subgraphs = std::move(subgraphs);
    node->capture_count = static_cast<int>(captures.outer.size());
    std::vector<Edge*> outputs = node->outputs;
    if (opset->second < 10 && node->is("Dropout") && output_count == 2)  // The mask was of the input's type.
      outputs[1] = builder.emit("CastLike", {outputs[1], node->inputs[0]});
    return outputs;
  }

  /// A Loop's counter and condition are scalars, but a body that declares axes for one gets a list of one, as
  /// in ONNX Runtime.
  static void shape_loop_controls(const GraphProto& body, Scope& scope) {
    Builder builder(*scope.graph, {}, nullptr);
    for (size_t i = 0; i < std::min<size_t>(body.inputs.size(), 2); ++i) {
      const auto& [name, type] = body.inputs[i];
      if (type && type->shape && !type->shape->empty())
        scope.edges[name] = builder.reshape(scope.edges[name], {1});
    }
  }

  /// A loop that never runs has only its body's declarations to shape its empty outputs by.
  static void add_output_hints(const GraphProto& body, Attributes& attributes) {
    constexpr size_t kMostHints = 256;
    for (size_t i = 0; i < std::min(body.outputs.size(), kMostHints); ++i) {
      const std::optional<TypeProto>& type = body.outputs[i].type;
      const std::string name = format("{}{}", kOutputHint, i);
      if (type && type->shape && !attributes.has(name)) attributes.set(name, declared_type(*type));
    }
  }

  /// What a plugin has compiled has no shape rule.
  static void add_declared_outputs(const NodeProto& node, const GraphProto& graph, Attributes& attributes) {
    const auto note = [&](const ValueInfoProto& value) {
      const auto output = std::ranges::find(node.outputs, value.name);
      if (output != node.outputs.end() && value.type)
        attributes.set(format("{}{}", kOutputHint, output - node.outputs.begin()),
                       declared_type(*value.type));
    };
    for (const std::string_view message : graph.value_info) note(parse_value_info(message));
    std::ranges::for_each(graph.outputs, note);
  }

  /// A search operator tells by their names and types what its subgraphs' inputs are for.
  static void add_input_hints(const GraphProto& body, const Subgraph& imported, Attributes& attributes) {
    const std::string hint = "declared_inputs_of_" + imported.name;
    const std::vector<Edge*>& inputs = imported.graph->inputs();
    std::vector<std::string> names;
    for (const auto& [name, type] : body.inputs) {
      if (names.size() == inputs.size() || inputs[names.size()]->name != name) continue;  // An initializer.
      attributes.set(format("{}_{}", hint, names.size()), type ? declared_type(*type) : Type{});
      names.emplace_back(name);
    }
    attributes.set(hint, std::move(names));
  }

  std::vector<Subgraph> import_subgraphs(
      const std::vector<std::pair<std::string_view, const GraphProto*>>& bodies, bool of_loop,
      Captures& captures, Scope& outer) {
    // Each gets an input for the captures of all.
    constexpr size_t kMostSubgraphs = 16;
    require(bodies.size() <= kMostSubgraphs, "it has more than the limit of {} subgraphs", kMostSubgraphs);
    std::vector<Subgraph> subgraphs;
    std::vector<Scope> scopes;
    for (const auto& [name, body] : bodies) {
      require(outer.depth < kMostNesting, "subgraphs and functions nest deeper than the limit of {}",
              kMostNesting);
      if (outer.arguments != nullptr) count_inlined(body->nodes);
      Graph* graph =
          subgraphs.emplace_back(Subgraph{std::string(name), std::make_unique<Graph>()}).graph.get();
      Scope& scope = scopes.emplace_back(
          Scope{graph, outer.opsets, outer.arguments, &outer, &captures, 0, outer.depth + 1});
      import_initializers(*body, scope);
      for (const ValueInfoProto& input : body->inputs) {
        if (!scope.edges.contains(input.name))
          scope.edges[input.name] = graph->add_input(std::string(input.name), {});
      }
      scope.declared_inputs = graph->inputs().size();
      if (of_loop) shape_loop_controls(*body, scope);
      import_body(*body, scope);
    }
    for (const Scope& scope : scopes) scope.add_capture_inputs();
    return subgraphs;
  }

  Attribute attribute_value(const AttributeProto& attribute) {
    switch (attribute.kind) {
      case AttributeProto::kFloat:
        return attribute.real;
      case AttributeProto::kInt:
        return attribute.integer;
      case AttributeProto::kString:
        return std::string(attribute.text);
      case AttributeProto::kTensor:
        // An operator may keep this for good, so it must not point into the file.
        return tensors_.read(parse_tensor(attribute.message)).clone();
      case AttributeProto::kSparseTensor:
        return tensors_.read(parse_sparse_tensor(attribute.message));
      case AttributeProto::kFloats:
        return attribute.reals;
      case AttributeProto::kInts:
        return attribute.integers;
      case AttributeProto::kStrings:
        return std::vector<std::string>(attribute.strings.begin(), attribute.strings.end());
      case AttributeProto::kTypeProto:
        return declared_type(parse_type(attribute.message));
      default:
        fail("the attribute '{}' is of kind {}, which no operator takes", attribute.name, attribute.kind);
    }
  }

  Tensor constant_value(const AttributeTable& attributes) {
    require(attributes.size() == 1, "it must have exactly one attribute, its value");
    const AttributeProto& attribute = *attributes.begin()->second;
    if (attribute.kind == AttributeProto::kTensor) return tensors_.read(parse_tensor(attribute.message));
    const auto to_tensor = []<class T>(const T& value) -> Tensor {
      if constexpr (std::is_same_v<T, Tensor>) {
        return value;
      } else if constexpr (std::is_same_v<T, Type>) {
        fail("a type is no value");
      } else if constexpr (kElementTypeOf<T> != ElementType::kUndefined) {
        return Tensor::of({}, std::vector<T>{value});
      } else {
        return Tensor::of({std::ssize(value)}, value);
      }
    };
    return std::visit(to_tensor, attribute_value(attribute));
  }

  const ModelProto& proto_;
  const SourceBytes& source_;
  const ImportSettings& settings_;
  TensorReader tensors_;
  FormChecker forms_;
  std::unique_ptr<Model> model_ = std::make_unique<Model>();
  std::set<std::string_view> replaced_;
  int64_t inlined_nodes_ = 0;
  size_t inlined_bytes_left_ = kMostInlinedBytes;
  bool has_layout_ops_ = false;
  bool error_names_its_node_ = false;
};

}  // namespace

ValueInfo describe(const ValueInfoProto& proto) {
  const TypeProto type = proto.type.value_or(TypeProto{});
  return {std::string(proto.name), notation_of(type.type), type.type.element, type.shape};
}

std::unique_ptr<Model> import_model(const ModelProto& proto, SourceBytes& source,
                                    const ImportSettings& settings) {
  require_supported_operators(proto, settings.allow_unknown_opsets, settings.custom.get());
  return Importer(proto, source, settings).run();
}

}  // namespace sardonyx::onnx
