#pragma once

#include <optional>
#include <string>

#include "c_api/table.h"
#include "graph/attributes.h"

struct OrtOpAttr {
  std::string name;
  /// Absent for a subgraph.
  std::optional<sardonyx::Attribute> value;
};

namespace sardonyx::c_api {

void set_attribute_slots(Table& table);

}  // namespace sardonyx::c_api
