#include "providers/selection/registration.h"

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/process_wide.h"

namespace sardonyx {
namespace {

struct Registered {
  std::uint64_t id;
  ScopedProvider provider;
};
using Registrations = ProcessWide<std::vector<Registered>>;

std::atomic<std::uint64_t> last_id = 0;

bool is_in_scope(const ScopedProvider& provider, const std::string& label) {
  const auto lists_it = [&](const std::vector<std::string>& labels) {
    return std::ranges::find(labels, label) != labels.end();
  };
  return !lists_it(provider.exclude_models) && (!provider.only_models || lists_it(*provider.only_models));
}

}  // namespace

Registration::Registration(ScopedProvider provider) : id_(++last_id) {
  require(!provider.provider.name.empty(),
          "A registration needs a provider's name, such as 'VulkanExecutionProvider'.");
  require(!provider.config.contains(""), "A config entry's key may not be empty.");
  Registrations()->push_back({id_, std::move(provider)});
}

void Registration::undo() const {
  std::erase_if(*Registrations(), [&](const Registered& each) { return each.id == id_; });
}

std::vector<ScopedProvider> registrations_for(const std::string& label) {
  std::vector<ScopedProvider> in_scope;
  const Registrations all;
  for (const Registered& each : *all) {
    if (is_in_scope(each.provider, label)) in_scope.push_back(each.provider);
  }
  return in_scope;
}

}  // namespace sardonyx
