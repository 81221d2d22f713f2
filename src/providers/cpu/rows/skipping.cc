#include "providers/cpu/rows/skipping.h"

#include <algorithm>

#include "providers/cpu/rows/row_choice.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

using namespace rows;

constexpr std::string_view kUnpack = "sardonyx.UnpackRows";

/// Gives all readers of a value what a new node after it makes of it. `emit` gets a stand-in for the value,
/// as the node's input `input`.
Edge* insert_after(Graph& graph, Edge* value, int input, FunctionRef<Edge*(Builder&, Edge*)> emit) {
  const Node& producer = *value->producer;
  Builder builder(graph, name_of(producer), producer.next);
  Edge* result = emit(builder, builder.ints({}));
  result->producer->provider = producer.provider;
  result->producer->moved_channels = producer.moved_channels;
  result->type = value->type;
  graph.replace(value, result);
  graph.set_input(result->producer, input, value);
  return result;
}

/// Runs a section's products, and what follows them row by row, on packed rows. The other members get their
/// rows back in place.
class Packer {
 public:
  Packer(Graph& graph, SymbolTable& symbols, std::vector<Edge*> sets)
      : graph_(graph), symbols_(symbols), sets_(std::move(sets)) {}

  void visit(const Section::Member& member) {
    Node& node = *member.node;
    Edge* rows = sets_[member.needs];
    if (const std::optional<AttentionForm>& form = member.flow.attention) {
      if (form->rows_input < 0) return;
      std::vector<Edge*> inputs = node.inputs;
      inputs.resize(form->rows_input);
      inputs.push_back(rows);
      return graph_.set_inputs(&node, std::move(inputs));
    }
    const auto is_unpacked = [&](const RowFlow::Input& input) {
      return node.inputs[input.index]->made_by(kUnpack) != nullptr;
    };
    if (!member.flow.can_be_packed ||
        (member.flow.tolerates_zeros && std::ranges::none_of(member.flow.inputs, is_unpacked)))
      return;
    const Attributes order = member.axes.token == 0 ? Attributes{{"tokens_first", int64_t{1}}} : Attributes();
    for (const RowFlow::Input& input : member.flow.inputs)
      graph_.set_input(&node, input.index, packed(node, input, rows, order));
    for (Edge* output : node.outputs) {
      if (!output->is_used()) continue;
      insert_after(graph_, output, 0, [&](Builder& builder, Edge* value) {
        return builder.emit(kUnpack, {value, rows}, order);
      });
      output->type = output->type.without_shape();
    }
  }

 private:
  Edge* packed(Node& reader, const RowFlow::Input& input, Edge* rows, const Attributes& order) {
    Edge* value = reader.inputs[input.index];
    const Node* unpack = value->made_by(kUnpack);
    if (unpack != nullptr && unpack->inputs[1] == rows && unpack->attributes == order && input.axes.lead())
      return unpack->inputs[0];
    Builder builder(graph_, reader);
    Type type = Type::tensor(value->type.element, value->type.shape);
    if (!input.axes.lead()) {
      value = builder.emit("Unsqueeze", {value, builder.ints({0})});
      type.shape->insert(type.shape->begin(), 1);
    }
    Edge* result = builder.emit("sardonyx.PackRows", {value, rows}, order);
    for (const int axis : {0, 1}) (*type.shape)[axis] = packed_size(rows, axis, (*type.shape)[axis]);
    result->type = std::move(type);
    return result;
  }

  /// Equal sizes are equal when packed, which lets a residual be overwritten as before.
  Dim packed_size(const Edge* rows, int axis, const Dim& size) {
    const auto key = std::tuple(rows, axis, size);
    const auto found = std::ranges::find(sizes_, key, &PackedSize::first);
    return found != sizes_.end() ? found->second : sizes_.emplace_back(key, symbols_.new_symbol()).second;
  }

  using PackedSize = std::pair<std::tuple<const Edge*, int, Dim>, Dim>;

  Graph& graph_;
  SymbolTable& symbols_;
  std::vector<Edge*> sets_;
  std::vector<PackedSize> sizes_;
};

/// Hidden states that are outputs become zeros at padding, or else a note says that they could.
void clear_padding(Graph& graph, Optimizer& optimizer) {
  const EarlyValues early(graph);
  std::vector<std::pair<Edge*, Edge*>> outputs_and_flags;
  for (const Section& section : find_sections(graph, early, Reading::kOutputsInPart)) {
    if (!shows_padding(section, early)) continue;
    optimizer.add_note(
        {kPaddingRewrite, section.outputs.front()->name,
         optimizer.skips_padding()
             ? ""
             : "it gives zeros at padding, so it needs the config entry session.skip_padding"});
    if (!optimizer.skips_padding()) continue;
    const std::vector<Edge*> flags = emit_unmasked_tokens(graph, section);
    for (size_t i = 0; i < flags.size(); ++i) outputs_and_flags.emplace_back(section.outputs[i], flags[i]);
  }
  for (const auto& pair : outputs_and_flags) {
    Edge* output = pair.first;
    // The graph's own nodes still read the true values.
    const std::vector<Use> uses = output->uses;
    insert_after(graph, output, 1, [&](Builder& builder, Edge* value) {
      return builder.emit("Where", {pair.second, value, builder.constant(zeros(output->type.element, {}))});
    });
    for (const Use& use : uses) graph.set_input(use.node, use.input, output);
  }
  if (!outputs_and_flags.empty()) optimizer.settle(graph, Stage::kSimplify);
}

}  // namespace

void skip_unused_rows(Graph& graph, Optimizer& optimizer) {
  const std::vector<Node*> nodes = graph.nodes();
  if (std::ranges::none_of(
          nodes, [](const Node* node) { return does_heavy_work(*node) && node->output()->type.rank() >= 3; }))
    return;
  if (optimizer.allows(kPaddingRewrite)) clear_padding(graph, optimizer);
  const EarlyValues early(graph);
  const std::vector<Section> sections = find_sections(graph, early, Reading::kAsWritten);
  // Packing changes what the edges hold, so it waits until all have been read.
  std::vector<RowChoice> choices;
  for (const Section& section : sections) {
    choices.push_back(choose_rows(graph, section, early, optimizer.skips_padding()));
    optimizer.add_note({kRowSkippingRewrite, name_of(*section.members.front().node),
                        std::string(choices.back().declined_because)});
  }
  for (size_t i = 0; i < sections.size(); ++i) {
    if (choices[i].sets.empty()) continue;
    Packer packer(graph, optimizer.symbols(), choices[i].sets);
    for (const Section::Member& member : sections[i].members) packer.visit(member);
  }
}

}  // namespace sardonyx
