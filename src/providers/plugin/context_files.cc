#include "providers/plugin/context_files.h"

#include "base/os/paths.h"
#include "base/os/text.h"
#include "onnx/model.h"
#include "onnx/model_folder.h"
#include "session/config/config.h"

namespace sardonyx::plugin {
namespace {

namespace fs = std::filesystem;

void check_file(const Node& node, std::string_view attribute, const fs::path& model_path) {
  const std::string location(node.attributes.text(attribute, ""));
  if (location.empty()) return;
  const std::string what = format("the {} of {},", attribute, label_of(node));
  onnx::file_in_folder(what, location, model_path.has_parent_path() ? model_path.parent_path() : to_path("."),
                       model_path);
  // The plugin opens the name as it stands, and ".." after a link does not lead back.
  require(os::leads_down(to_path(location)),
          "{} '{}' may lead outside the model's folder. Name the file without '..'", what, location);
}

void check_files(const Graph& graph, const fs::path& model_path) {
  for (const Node* node = graph.first(); node != nullptr; node = node->next) {
    for (const Subgraph& subgraph : node->subgraphs) check_files(*subgraph.graph, model_path);
    if (node->op->name != "EPContext") continue;
    if (node->attributes.integer("embed_mode", 1) != 1) check_file(*node, "ep_cache_context", model_path);
    check_file(*node, "onnx_model_filename", model_path);
  }
}

}  // namespace

void require_context_files_inside(const PlainModel& plain, const Options& options) {
  // This entry says where a model that is given as bytes lies. Some plugins heed it for a file too.
  const std::string* stated = config_entry(options, keys::kContextPath.name);
  if (stated != nullptr) check_files(plain.model.graph, to_path(*stated));
  if (stated == nullptr || !plain.path.empty()) check_files(plain.model.graph, plain.path);
}

}  // namespace sardonyx::plugin
