// The libraries that are registered in this process.

#include <map>
#include <mutex>

#include "base/os/text.h"
#include "c_api/environment.h"
#include "providers/devices/factories.h"
#include "providers/plugin/calls.h"
#include "providers/plugin/factory.h"
#include "providers/plugin/shared_object.h"
#include "providers/plugin/slots.h"
#include "sardonyx/plugins.h"

namespace sardonyx {
namespace plugin {
namespace {

constexpr size_t kMostFactories = 16;

/// Offers a library's factories to sessions for as long as it lives. Each session keeps the one that it uses.
struct Library {
  Library() = default;
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() {
    for (const SharedFactory& factory : factories) remove_provider_factory(*factory);
  }

  std::vector<SharedFactory> factories;
};

/// Never destroyed: at exit, a plugin's own statics may be gone already.
struct Libraries {
  static Libraries& of_process() {
    static auto* const libraries = new Libraries;
    return *libraries;
  }

  /// A plugin logs while this is held, and a log's sink may do anything.
  std::recursive_mutex mutex;
  std::map<std::string, std::shared_ptr<Library>> by_name;
  OrtLogger logger{Log()};
};

std::vector<std::shared_ptr<OrtEpFactory>> create_factories(const std::string& name,
                                                            const EntryPoints& entries) {
  OrtEpFactory* made[kMostFactories] = {};
  size_t count = 0;
  call_plugin("CreateEpFactories", [&] {
    return entries.create(name.c_str(), c_api::api_base(), &Libraries::of_process().logger, made,
                          kMostFactories, &count);
  });
  // A library's factories may share state, so they are released together.
  const auto release = [release = entries.release](std::vector<OrtEpFactory*>* all) {
    for (OrtEpFactory* factory : *all) const c_api::OwnedStatus failure(release(factory));
    delete all;
  };
  const std::shared_ptr<std::vector<OrtEpFactory*>> all(
      new std::vector(made, made + std::min(count, kMostFactories)), release);
  std::erase(*all, nullptr);
  if (all->empty()) fail(ErrorCode::kProviderFailure, "the plugin's CreateEpFactories made no factory");
  return transformed(*all,
                     [&](OrtEpFactory* factory) { return std::shared_ptr<OrtEpFactory>(all, factory); });
}

std::shared_ptr<Library> load(const std::string& name, const std::filesystem::path& path) {
  std::vector<SharedFactory> factories;
  for (std::shared_ptr<OrtEpFactory>& factory : create_factories(name, load_plugin(path)))
    factories.push_back(std::make_shared<PluginFactory>(std::move(factory)));
  auto library = std::make_shared<Library>();
  for (const SharedFactory& factory : factories) {
    add_provider_factory(factory);
    library->factories.push_back(factory);
  }
  return library;
}

std::weak_ptr<Library> add_library(const std::string& name, const std::filesystem::path& path) {
  Libraries& libraries = Libraries::of_process();
  const std::scoped_lock lock(libraries.mutex);
  try {
    require(!libraries.by_name.contains(name), "a library is registered under that name already");
    std::shared_ptr<Library> library = load(name, path);
    return libraries.by_name[name] = std::move(library);
  } catch (const Error& error) {
    const std::string_view cause = error.what();
    fail(error.code(), "Cannot register '{}' as '{}': {}{}", to_utf8(path), name, cause,
         cause.ends_with('.') ? "" : ".");
  }
}

/// What an environment holds, so that its libraries go when it does.
struct Tenancy {
  std::string name;
  std::weak_ptr<Library> library;

  ~Tenancy() {
    Libraries& libraries = Libraries::of_process();
    const std::scoped_lock lock(libraries.mutex);
    if (!library.expired()) libraries.by_name.erase(name);
  }
};

}  // namespace

void set_library_slots(c_api::Table& api) {
  api.set<c_api::slot::RegisterExecutionProviderLibrary>(
      [](OrtEnv& environment, std::string_view name, const std::filesystem::path& path) {
        const auto tenancy = std::make_shared<Tenancy>();
        tenancy->name = name;
        tenancy->library = add_library(tenancy->name, path);
        environment.detach(tenancy->name);  // What is left of a library that was unregistered through C++.
        environment.attach(tenancy->name, tenancy);
      });
  api.set<c_api::slot::UnregisterExecutionProviderLibrary>([](OrtEnv& environment, std::string_view name) {
    unregister_execution_provider_library(std::string(name));
    environment.detach(std::string(name));
  });
}

}  // namespace plugin

void register_execution_provider_library(const std::string& name, const std::filesystem::path& path) {
  plugin::add_library(name, path);
}

void unregister_execution_provider_library(const std::string& name) {
  plugin::Libraries& libraries = plugin::Libraries::of_process();
  const std::scoped_lock lock(libraries.mutex);
  if (libraries.by_name.erase(name) > 0) return;
  const auto names = transformed(libraries.by_name, [](const auto& library) { return library.first; });
  fail("No library is registered as '{}'.{}", name, suggestion(name, names));
}

}  // namespace sardonyx
