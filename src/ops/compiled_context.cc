// EPContext: a piece of a model that a plugin has compiled. Only that plugin can run it.

#include "graph/op.h"

namespace sardonyx {
namespace {

struct CompiledContext {
  std::string source;
  /// As the reader has found them declared, since nothing else is known of them.
  std::vector<Type> outputs;

  explicit CompiledContext(const Attributes& attributes) : source(attributes.text("source", "a plugin")) {
    const auto next = [&] { return format("declared_output_{}", outputs.size()); };
    while (attributes.has(next())) outputs.push_back(attributes.type(next()));
  }

  void infer(Inference& node) const {
    for (int i = 0; i < node.output_count(); ++i) {
      require(i < std::ssize(outputs),
              "the type of its output {} is not known. Declare it in the graph's value_info", i);
      node.output(i) = outputs[i];
    }
  }

  void prepare(Preparation& /*preparation*/) const { refuse(); }
  void run(const Args& /*args*/) const { refuse(); }

  [[noreturn]] void refuse() const {
    fail(ErrorCode::kNotImplemented,
         "{} has compiled it, and no provider of this session takes it. Register that provider's library and "
         "name it among the providers, or load the original model",
         source);
  }
};

}  // namespace

SARDONYX_OP(microsoft, EPContext, CompiledContext, .inputs = {0, kVariadic}, .outputs = {1, kVariadic},
            .traits = kRandom | kTakesHalves);

}  // namespace sardonyx
