#include "c_api/placement.h"

#include "c_api/api.h"
#include "c_api/session.h"

namespace sardonyx::c_api {
namespace {

void list_subgraphs(const OrtSession& model, const OrtEpAssignedSubgraph* const*& first, size_t& count) {
  std::call_once(model.assignment_made,
                 [&] { model.assignment = std::make_shared<Assignment>(model.session.placement()); });
  first = model.assignment->subgraphs().data();
  count = model.assignment->subgraphs().size();
}

template <std::string NodePlacement::* kField>
const char* field_of(const OrtEpAssignedNode& node) {
  return (node.placement.*kField).c_str();
}

}  // namespace

Assignment::Assignment(const std::vector<NodePlacement>& placement) {
  for (const NodePlacement& node : placement) {
    const auto [partition, is_new] = partitions_.insert({node.partition, {node.provider}});
    if (is_new) listed_.push_back(&partition->second);
    nodes_.push_back({node});
    partition->second.nodes.push_back(&nodes_.back());
  }
}

void set_placement_slots(Table& table) {
  table.set<slot::Session_GetEpGraphAssignmentInfo, list_subgraphs>();
  table.set<slot::EpAssignedSubgraph_GetEpName>(
      [](const OrtEpAssignedSubgraph& subgraph) { return subgraph.provider.c_str(); });
  table.set<slot::EpAssignedSubgraph_GetNodes>(
      [](const OrtEpAssignedSubgraph& subgraph, const OrtEpAssignedNode* const*& first, size_t& count) {
        first = subgraph.nodes.data();
        count = subgraph.nodes.size();
      });
  table.set<slot::EpAssignedNode_GetName, field_of<&NodePlacement::name>>();
  table.set<slot::EpAssignedNode_GetDomain, field_of<&NodePlacement::domain>>();
  table.set<slot::EpAssignedNode_GetOperatorType, field_of<&NodePlacement::op_type>>();
}

}  // namespace sardonyx::c_api
