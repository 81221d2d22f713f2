#include "optimize/optimizer.h"

#include <algorithm>

#include "graph/kernel.h"
#include "graph/region.h"
#include "optimize/common_subexpressions.h"
#include "optimize/constant_folding.h"
#include "optimize/halves.h"
#include "optimize/matcher.h"
#include "optimize/rule_checks.h"
#include "optimize/subgraphs.h"
#include "tensor/shapes.h"

namespace sardonyx {
namespace {

constexpr std::string_view kConstantFolding = "ConstantFolding";
constexpr std::string_view kCommonSubexpressions = "CommonSubexpressionElimination";

// A graph settles in two or three sweeps. The limits keep rules that undo each other from running for ever.
constexpr int kMostSweeps = 16;
constexpr int64_t kMostFiringsPerNode = 64;

// A wrong declaration costs a reduced build some speed, which is no reason to refuse a user's model.
#ifdef SARDONYX_CHECK_RULES
constexpr bool kChecksDeclarations = true;
#else
constexpr bool kChecksDeclarations = false;
#endif

void mark_subgraphs_for_another_visit(Graph& graph) {
  for (Node* node = graph.first(); node != nullptr; node = node->next) {
    if (is_region(*node)) continue;
    for (const Subgraph& subgraph : node->subgraphs) {
      node->inferred = false;
      mark_subgraphs_for_another_visit(*subgraph.graph);
    }
  }
}

}  // namespace

struct Optimizer::DeclaredRule : Rule {
  const RuleDeclaration* declaration;
};

const std::vector<Optimizer::DeclaredRule>& Optimizer::all_rules() {
  // Never destroyed, so that a session may be made while the process exits.
  static const auto* const rules = [] {
    auto* made = new std::vector<DeclaredRule>;
    for (const RuleDeclaration* declaration : all_rule_declarations()) {
      DeclaredRule rule{declaration->make(), declaration};
      const auto after_its_stage = std::ranges::upper_bound(*made, rule.stage, {}, &Rule::stage);
      made->insert(after_its_stage, std::move(rule));
    }
    return made;
  }();
  return *rules;
}

/// One pass over a graph in running order. What replaces a node is visited next.
class Optimizer::Sweep {
 public:
  Sweep(Optimizer& optimizer, Graph& graph, bool is_subgraph)
      : optimizer_(optimizer),
        graph_(graph),
        is_subgraph_(is_subgraph),
        most_firings_(kMostFiringsPerNode * std::ssize(graph.nested_nodes())) {}

  /// Says whether anything changed.
  bool run() {
    for (Node* node = graph_.first(); node != nullptr;) {
      graph_.erase_if_unused(node);
      node = node->erased ? node->next : visit(*node);
    }
    return changed_;
  }

 private:
  /// Returns the node to visit next.
  Node* visit(Node& node) {
    if (is_region(node)) {
      node.inferred = true;
      return node.next;
    }
    const Node* last_old = node.previous;
    std::vector<Edge*> replacement;
    try {
      replacement = optimizer_.is_plain_              ? rewrite_plainly(node)
                    : optimizer_.lowering_ != nullptr ? lower(node)
                                                      : rewrite(node);
    } catch (const Error& error) {
      fail(error.code(), "{}: {}", to_text(node), error.what());
    }
    if (replacement.empty()) {
      seen_.add(node);
      release_unused_captures(graph_, node);
      return node.next;
    }
    Node* first_new = last_old != nullptr ? last_old->next : graph_.first();
    replace(node, replacement);
    return first_new;
  }

  std::vector<Edge*> rewrite(Node& node) {
    merge_equal_constants(node);
    if (node.is("Identity") || casts_half_to_itself(node)) return node.inputs;
    if (node.op->has(kComposite)) return expand(node);
    if (optimizer_.allows(kConstantFolding)) {
      if (auto outputs = inline_constant_branch(graph_, node); !outputs.empty()) return outputs;
    }
    if (!node.inferred) infer(node);
    if (!node.inferred) return {};
    if (optimizer_.allows(kConstantFolding)) {
      if (auto outputs = fold(node, optimizer_.inflates_); !outputs.empty()) return outputs;
    }
    if (const Node* twin = twin_of(node)) return twin->outputs;
    return apply_rules(node);
  }

  std::vector<Edge*> lower(Node& node) {
    if (!node.inferred) infer(node);
    if (const Node* twin = node.inferred ? twin_of(node) : nullptr) return twin->outputs;
    return (*optimizer_.lowering_)(graph_, node);
  }

  const Node* twin_of(const Node& node) const {
    return optimizer_.allows(kCommonSubexpressions) ? seen_.find_twin(node) : nullptr;
  }

  /// Equal weights get one address and, within a graph, one edge, by which a rule sees that they are shared.
  void merge_equal_constants(const Node& node) {
    for (Edge* input : node.inputs) {
      if (input == nullptr || !input->constant || input->constant->byte_size() < EqualConstants::kSmallest)
        continue;
      share_bytes(*input);
      Edge*& first = weights_[input->value().raw_data()];
      if (first == nullptr || !first->constant || first->value().raw_data() != input->value().raw_data())
        first = input;
      if (first == input || first->type != input->type) continue;
      graph_.substitute(input, first);
      input->drop_constant();
    }
  }

  void share_bytes(Edge& constant) {
    if (constant.unrounded) optimizer_.equal_constants_.share(*constant.unrounded);
    if (optimizer_.equal_constants_.share(*constant.constant) && optimizer_.settings_.folds_weights)
      optimizer_.folding_budget_->result_bytes += static_cast<double>(constant.constant->byte_size());
  }

  std::vector<Edge*> rewrite_plainly(Node& node) {
    // A subgraph's output must be made inside it, which is what an Identity there is for.
    if (node.is("Identity") && (!is_subgraph_ || node.output()->output_refs == 0)) return node.inputs;
    const bool is_composite = node.op->has(kComposite);
    if (node.is("CastLike") || (is_composite && !node.subgraphs.empty())) return expand(node);
    const bool folds = optimizer_.allows(kConstantFolding);
    if (folds) {
      if (auto outputs = inline_constant_branch(graph_, node); !outputs.empty()) return outputs;
    }
    if (!node.inferred) is_composite ? infer_by_expanding(node) : infer(node);
    if (!node.inferred || is_composite || needs_widening(node) || node.is("DequantizeLinear")) return {};
    // The reader's own casts, of what was an attribute, are not the model's nodes.
    const bool casts_attribute = node.is("Cast") && node.inputs[0]->name.empty() && node.inputs[0]->constant;
    if (!folds && !casts_attribute) return {};
    return fold(node, true);
  }

  std::vector<Edge*> fold(Node& node, bool inflate) {
    Folded folded = fold_constants(graph_, node, inflate, *optimizer_.folding_budget_, optimizer_.source_);
    if (folded.is_over_budget) optimizer_.left_unfolded_.insert(name_of(node));
    for (Edge* constant : folded.constants) {
      if (constant != nullptr) share_bytes(*constant);
    }
    return std::move(folded.constants);
  }

  /// A composite operator has no shape rule, so a copy of the node is expanded in a graph of its own.
  void infer_by_expanding(Node& node) {
    Graph trial;
    std::vector<Edge*> inputs = node.inputs;
    for (Edge*& input : inputs) {
      if (input == nullptr) continue;
      input = input->constant ? trial.add_constant(*input->constant) : trial.add_input({}, input->type);
    }
    const Node* copy = trial.add_node(*node.op, node.name, std::move(inputs),
                                      static_cast<int>(node.outputs.size()), node.attributes);
    std::vector<Edge*> wanted;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.outputs[i]->is_used()) continue;
      wanted.push_back(node.outputs[i]);
      trial.add_output(copy->outputs[i]);
    }
    Optimizer({OptimizationLevel::kNone}, optimizer_.symbols_, optimizer_.source_)
        .settle_graph(trial, is_subgraph_);
    for (size_t i = 0; i < wanted.size(); ++i) record(wanted[i], trial.outputs()[i]->type);
    node.inferred = std::ranges::all_of(trial.nodes(), &Node::inferred);
  }

  std::vector<Edge*> expand(Node& node) {
    Builder builder(graph_, node);
    try {
      std::vector<Edge*> outputs = node.kernel().expand(builder, node);
      require(!outputs.empty(), "it expands to nothing");
      return outputs;
    } catch (const NotKnown&) {
      fail(ErrorCode::kNotImplemented, "it needs a rank or a value that is not known at load");
    }
  }

  std::vector<Edge*> apply_rules(Node& node) {
    const std::string& name = name_of(node);
    for (const DeclaredRule* rule : optimizer_.rules_for(node)) {
      if (rule->stage > optimizer_.stage_) break;
      const int first_new_id = graph_.edge_count();
      Replacement replacement = try_rule(*rule, graph_, node);
      if (!replacement.edges.empty()) {
        if (kChecksDeclarations) {
          check_declaration(*rule->declaration, replacement, first_new_id,
                            [&](const OpDef* op) { return optimizer_.rules_by_op_.contains(op); });
        }
        optimizer_.declined_by_node_.erase(name);
        optimizer_.applied_.push_back({rule->name, name, {}});
        if (++firings_[rule] == most_firings_) retire(*rule);
        return std::move(replacement.edges);
      }
      if (!replacement.declined_because.empty()) {
        optimizer_.declined_by_node_[name][rule->name] = std::move(replacement.declined_because);
      }
    }
    return {};
  }

  /// For good, since a rule that keeps adding nodes would earn a larger allowance in each sweep.
  void retire(const DeclaredRule& rule) {
    optimizer_.settings_.disabled.emplace(rule.name);
    for (auto& [op, rules] : optimizer_.rules_by_op_) std::erase(rules, &rule);
  }

  void replace(Node& node, const std::vector<Edge*>& replacement) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      Edge* old = node.outputs[i];
      if (!old->is_used()) continue;
      Edge* fresh = i < replacement.size() ? replacement[i] : nullptr;
      require(fresh != nullptr, "{}: its output {} is not supported", label_of(node), i);
      // What was known of the old value stays true, though the new node's rule may not find it out.
      if (fresh->producer != nullptr && !fresh->producer->inferred && !fresh->type.shape)
        fresh->type = old->type;
      graph_.replace(old, fresh);
    }
    graph_.erase_if_unused(&node);
    changed_ = true;
  }

  void infer(Node& node) {
    const Kernel& kernel = node.kernel();
    std::vector<Inference::Input> inputs(node.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (node.inputs[i] != nullptr) inputs[i] = {&node.inputs[i]->type, node.constant(i)};
    }
    Inference inference(std::move(inputs), static_cast<int>(node.outputs.size()));
    inference.allow_assumptions([this](const Assumption& assumption) { return take_on(assumption); });
    size_t subgraphs_inferred = 0;
    if (!node.subgraphs.empty()) {
      const auto rule = [&](std::string_view name, const std::vector<Type>& types) {
        ++subgraphs_inferred;
        return infer_subgraph(node, node.subgraph(name), types);
      };
      inference.set_subgraphs(rule, node.capture_count);
    }
    bool valid = true;
    try {
      kernel.infer(inference);
    } catch (const NotKnown&) {  // NOLINT(bugprone-empty-catch): what the rule has set so far is the result.
    } catch (const Error&) {
      // Exporters write branches that are invalid for the very shapes for which they are never taken.
      if (!is_subgraph_ || !node.subgraphs.empty()) throw;
      valid = false;
    }
    require(subgraphs_inferred == node.subgraphs.size(), "it has a subgraph that the operator does not take");
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const Type& type = inference.output(static_cast<int>(i));
      record(node.outputs[i], valid ? type : type.without_shape());
    }
    node.inferred = valid;
  }

  bool take_on(const Assumption& assumption) {
    // Each is checked in every run.
    constexpr size_t kMostAssumptions = 256;
    if (!optimizer_.allows(kAssumingRewrite) || !assumption.can_be_checked()) return false;
    if (std::ranges::count(graph_.assumptions(), assumption) > 0) return true;
    if (graph_.assumptions().size() >= kMostAssumptions) return false;
    graph_.add_assumption(assumption);
    return true;
  }

  std::vector<Type> infer_subgraph(const Node& node, Graph& subgraph, const std::vector<Type>& types) {
    const size_t declared = subgraph.inputs().size() - node.capture_count;
    require(declared == types.size(), "its subgraph has {} inputs, but must have {}", declared, types.size());
    for (size_t i = 0; i < declared; ++i) record(subgraph.inputs()[i], types[i]);
    pass_captures_in(node, subgraph);
    optimizer_.settle_graph(subgraph, true);
    return transformed(subgraph.outputs(), &Edge::type);
  }

  /// Sets the edge's type. Each unknown size keeps the symbol that it had, or gets a new one.
  void record(Edge* edge, Type type) {
    const Type& old = edge->type;
    if (!type.shape && type.kind == old.kind) type.shape = old.shape;
    if (type.shape) {
      require(type.rank() <= kMaxRank, "a result of rank {} exceeds the limit of {}", type.rank(), kMaxRank);
      for (size_t axis = 0; axis < type.shape->size(); ++axis) {
        Dim& size = (*type.shape)[axis];
        if (size.is_negative()) size = Dim::unknown();  // An error, if the node ever runs.
        if (!size.is_unknown()) continue;
        size = old.rank() == type.rank() ? (*old.shape)[axis] : optimizer_.symbols_.new_symbol();
      }
    }
    const bool fits =
        type.content && type.can_track_content() && product(*type.shape) == std::ssize(*type.content);
    if (!fits) type.content.reset();
    Graph::set_type(edge, std::move(type));
  }

  Optimizer& optimizer_;
  Graph& graph_;
  bool is_subgraph_;
  int64_t most_firings_;
  std::unordered_map<const Rule*, int64_t> firings_;
  bool changed_ = false;
  SeenNodes seen_;
  std::unordered_map<const void*, Edge*> weights_;  // By address.
};

Optimizer::Optimizer(Settings settings, SymbolTable& symbols, const SourceBytes& source)
    : settings_(std::move(settings)), symbols_(symbols), source_(source) {}

std::vector<std::string> Optimizer::rewrite_names() {
  std::set<std::string_view> names{kConstantFolding, kCommonSubexpressions,   kChannelsLastRewrite,
                                   kAssumingRewrite, kTiedEmbeddingsRewrite,  kNarrowingRewrite,
                                   kPairingRewrite,  kByteChannelsLastRewrite};
  names.insert({kRowSkippingRewrite, kPaddingRewrite});
  for (const Rule& rule : all_rules()) names.insert(rule.name);
  return {names.begin(), names.end()};
}

const std::vector<const Optimizer::DeclaredRule*>& Optimizer::rules_for(const Node& node) {
  const auto [entry, is_new] = rules_by_op_.try_emplace(node.op);
  if (is_new) {
    for (const DeclaredRule& rule : all_rules()) {
      if (allows(rule.name) && may_match(rule.pattern, node)) entry->second.push_back(&rule);
    }
  }
  return entry->second;
}

void Optimizer::settle_graph(Graph& graph, bool is_subgraph) {
  if (!folding_budget_) {
    folding_budget_.emplace(graph);
    if (!settings_.folds_weights) folding_budget_->result_bytes = 0;
  }
  for (int sweeps = 1; Sweep(*this, graph, is_subgraph).run() && sweeps < kMostSweeps;) ++sweeps;
}

void Optimizer::settle(Graph& graph, Stage stage) {
  stage_ = settings_.level >= OptimizationLevel::kExtended ? stage : Stage::kSimplify;
  mark_subgraphs_for_another_visit(graph);
  settle_graph(graph, false);
}

bool Optimizer::lower(Graph& graph, Lowering lowering) {
  bool replaced = false;
  const auto noting = [&](Graph& owner, Node& node) {
    std::vector<Edge*> outputs = lowering(owner, node);
    replaced = replaced || !outputs.empty();
    return outputs;
  };
  const Lowering current = noting;
  lowering_ = &current;
  settle(graph, stage_);
  lowering_ = nullptr;
  return replaced;
}

void Optimizer::settle_plainly(Graph& graph) {
  is_plain_ = true;
  settle(graph, Stage::kSimplify);
  is_plain_ = false;
}

void Optimizer::optimize(Graph& graph, Stage last) {
  inflates_ = false;
  if (settings_.level >= OptimizationLevel::kExtended) {
    for (const Stage stage : {Stage::kSimplify, Stage::kRecognize, Stage::kRestructure, Stage::kFuse}) {
      if (stage <= last) settle(graph, stage);
    }
  }
  inflates_ = true;
  settle(graph, last);
}

std::vector<Optimizer::Note> Optimizer::notes() const {
  std::vector<Note> notes = applied_;
  for (const auto& [node, reasons] : declined_by_node_) {
    for (const auto& [rule, reason] : reasons) notes.push_back({rule, node, reason});
  }
  return notes;
}

}  // namespace sardonyx
