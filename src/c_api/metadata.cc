#include "c_api/metadata.h"

#include "c_api/api.h"
#include "c_api/memory.h"

namespace sardonyx::c_api {
namespace {

template <std::string Metadata::* kField>
char* copy_field(const OrtModelMetadata& model, OrtAllocator& allocator) {
  return allocated_copy(model.metadata.*kField, allocator);
}

char* look_up(const OrtModelMetadata& model, OrtAllocator& allocator, std::string_view key) {
  const auto entry = model.metadata.custom.find(std::string(key));
  return entry != model.metadata.custom.end() ? allocated_copy(entry->second, allocator) : nullptr;
}

void list_keys(const OrtModelMetadata& model, OrtAllocator& allocator, char**& keys, int64_t& count) {
  std::vector<std::string> names;
  names.reserve(model.metadata.custom.size());
  for (const auto& [name, value] : model.metadata.custom) names.push_back(name);
  keys = allocated_copies(names, allocator);
  count = std::ssize(names);
}

}  // namespace

void set_metadata_slots(Table& table) {
  table.set<slot::ReleaseModelMetadata, release<OrtModelMetadata>>();
  table.set<slot::ModelMetadataGetProducerName, copy_field<&Metadata::producer_name>>();
  table.set<slot::ModelMetadataGetGraphName, copy_field<&Metadata::graph_name>>();
  table.set<slot::ModelMetadataGetGraphDescription, copy_field<&Metadata::graph_description>>();
  table.set<slot::ModelMetadataGetDomain, copy_field<&Metadata::domain>>();
  table.set<slot::ModelMetadataGetDescription, copy_field<&Metadata::description>>();
  table.set<slot::ModelMetadataGetVersion>(
      [](const OrtModelMetadata& model) { return model.metadata.version; });
  table.set<slot::ModelMetadataLookupCustomMetadataMap, look_up>();
  table.set<slot::ModelMetadataGetCustomMetadataMapKeys, list_keys>();
}

}  // namespace sardonyx::c_api
