// How a program or a library hands over its operators.

#include "base/os/text.h"
#include "c_api/api.h"
#include "c_api/custom_ops/domains.h"
#include "c_api/custom_ops/inference.h"
#include "c_api/hosting/attributes.h"
#include "c_api/hosting/kernel_context.h"
#include "c_api/hosting/kernel_info.h"
#include "c_api/hosting/libraries.h"
#include "c_api/session_options.h"
#include "c_api/status.h"
#include "sardonyx/plugins.h"

/// Options share the domain, so it may be released before them.
struct OrtCustomOpDomain {
  std::shared_ptr<sardonyx::custom_ops::Domain> domain;
};

namespace sardonyx {
namespace {

using namespace c_api;
using custom_ops::Domain;

/// If this fails, the options get none of the library's operators.
void register_from(const os::Library& library, const char* function_name, OrtSessionOptions& settings) {
  const auto function =
      library.function<OrtStatus* (*)(OrtSessionOptions*, const OrtApiBase*)>(function_name);
  if (function == nullptr) fail(ErrorCode::kFail, "it does not export {}", function_name);
  const std::shared_ptr<const CustomOperators> before = settings.options.custom_operators;
  try {
    throw_if_failed(function(&settings, api_base()));
  } catch (const std::exception& error) {
    settings.options.custom_operators = before;
    fail(ErrorCode::kFail, "its {} failed: {}", function_name, error.what());
  }
}

/// Says whose operators an error is about. Its code is ONNX Runtime's for all of these.
template <class Register>
auto registering(std::string_view origin, const Register& run) {
  try {
    return run();
  } catch (const Error& error) {
    const std::string_view cause = error.what();
    fail(ErrorCode::kFail, "Cannot register the custom operators of {}: {}{}", origin, cause,
         cause.ends_with('.') ? "" : ".");
  }
}

os::Library register_library(OrtSessionOptions& settings, const std::filesystem::path& path) {
  return registering(format("'{}'", to_utf8(path)), [&] {
    const os::Library library = load_library(path);
    register_from(library, "RegisterCustomOps", settings);
    return library;
  });
}

}  // namespace

void register_custom_ops_library(Options& options, const std::filesystem::path& path) {
  OrtSessionOptions settings{options};
  register_library(settings, path);
  options = std::move(settings.options);
}

void c_api::set_custom_operator_slots(Table& table) {
  set_attribute_slots(table);
  set_kernel_context_slots(table);
  custom_ops::set_inference_slots(table);
  set_kernel_info_slots(table);

  table.set<slot::CreateCustomOpDomain>([](std::string_view name) {
    return new OrtCustomOpDomain{
        std::make_shared<Domain>(Domain{std::string(name == "ai.onnx" ? "" : name)})};
  });
  table.set<slot::ReleaseCustomOpDomain, release<OrtCustomOpDomain>>();
  table.set<slot::CustomOpDomain_Add>(
      [](OrtCustomOpDomain& domain, const OrtCustomOp& op) { domain.domain->overloads.emplace_back(op); });
  table.set<slot::AddCustomOpDomain>([](OrtSessionOptions& settings, OrtCustomOpDomain& domain) {
    custom_ops::add_domain(settings.options, domain.domain);
  });
  table.set<slot::RegisterCustomOpsLibrary>([](OrtSessionOptions& settings, std::string_view path) {
    return register_library(settings, to_path(path)).handle();
  });
  table.set<slot::RegisterCustomOpsLibrary_V2>(
      [](OrtSessionOptions& settings, const std::filesystem::path& path) {
        register_library(settings, path);
      });
  table.set<slot::RegisterCustomOpsUsingFunction>([](OrtSessionOptions& settings, const char& function) {
    registering("this program", [&] { register_from(os::Library::of_program(), &function, settings); });
  });
}

}  // namespace sardonyx
