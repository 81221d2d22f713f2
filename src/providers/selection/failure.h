#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "providers/provider.h"

namespace sardonyx {

/// One provider's failure, from which a session may fall back. It is no `Error`, so that it passes the stages
/// that add context to those, up to the session, which never lets it out.
class ProviderFailure : public std::runtime_error {
 public:
  /// `happened` continues a sentence that starts with the provider's name, as in "failed to start".
  ProviderFailure(std::string_view provider, std::string_view happened, std::string_view cause);

  std::string provider;
};

/// Runs a step of compiling, and makes any error in it the provider's failure.
template <class Step>
auto blaming(const Provider& provider, const Step& step) {
  try {
    return step();
  } catch (const Error& error) {
    throw ProviderFailure(provider.name(), "failed to compile the model", error.what());
  }
}

/// The provider's kernel for the node. It throws `ProviderFailure` for what is the provider's fault.
std::unique_ptr<Kernel> compile_with_blame(const Provider& provider, Node& node);

}  // namespace sardonyx
