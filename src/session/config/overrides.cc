#include "session/config/overrides.h"

#include <algorithm>

#include "base/os/process.h"
#include "base/os/text.h"
#include "session/config/config.h"

namespace sardonyx {
namespace {

std::string take_field(std::string_view& line) {
  const size_t end = std::min(line.find('\t'), line.size());
  std::string field(line.substr(0, end));
  line.remove_prefix(std::min(end + 1, line.size()));
  return field;
}

void set_entry(Options& options, const std::string& key, const std::string& value) {
  std::string& entry = options.config[key];
  // The program may have switched a rewrite off because it needs to.
  entry = key == keys::kDisabledOptimizers.name && !entry.empty() ? entry + ";" + value : value;
  if (key == keys::kThreads.name) options.intra_threads = 0;
}

}  // namespace

Options with_overrides(Options options, const ModelSource& source) {
  const auto* path = std::get_if<std::filesystem::path>(&source);
  const std::string label = options.label.value_or(path != nullptr ? to_utf8(path->stem()) : "");
  const std::string overrides = os::environment("SARDONYX_OVERRIDES");
  std::vector<ProviderChoice> for_all, for_label;
  for (std::string_view rest = overrides; !rest.empty();) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    const std::string scope = take_field(line), action = take_field(line), name = take_field(line);
    if (!scope.empty() && scope != label) continue;
    if (action == "set") {
      set_entry(options, name, take_field(line));
      continue;
    }
    require(action == "provider", "SARDONYX_OVERRIDES is malformed. Leave it to `sardonyx exec` to set.");
    ProviderChoice& choice = (scope.empty() ? for_all : for_label).emplace_back(ProviderChoice{name});
    while (!line.empty()) {
      const std::string key = take_field(line);
      choice.options[key] = take_field(line);
    }
  }
  if (!for_all.empty() || !for_label.empty()) {
    options.providers = for_label.empty() ? std::move(for_all) : std::move(for_label);
    options.fallback = true;
  }
  return options;
}

}  // namespace sardonyx
