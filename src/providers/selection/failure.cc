#include "providers/selection/failure.h"

namespace sardonyx {
namespace {

class BlamedKernel final : public Kernel {
 public:
  BlamedKernel(const Provider& provider, std::unique_ptr<Kernel> kernel)
      : provider_(provider), kernel_(std::move(kernel)) {}

  void infer(Inference& node) const override {
    in_a_run([&] { kernel_->infer(node); });
  }
  void prepare(Preparation& preparation) override {
    blaming(provider_, [&] { kernel_->prepare(preparation); });
  }
  void bind(const Args& args, std::unique_ptr<Binding>& binding) const override {
    in_a_run([&] { kernel_->bind(args, binding); });
  }
  void run(Binding* binding, const Args& args) const override {
    in_a_run([&] { kernel_->run(binding, args); });
  }
  double flops(const Args& args) const override { return kernel_->flops(args); }

 private:
  /// Bad inputs and requests to stop would fail on any provider.
  void in_a_run(FunctionRef<void()> step) const {
    try {
      step();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kProviderFailure) throw;
      throw ProviderFailure(provider_.name(), "failed in a run", error.what());
    }
  }

  const Provider& provider_;
  std::unique_ptr<Kernel> kernel_;
};

}  // namespace

ProviderFailure::ProviderFailure(std::string_view provider, std::string_view happened, std::string_view cause)
    : std::runtime_error(format("{} {}: {}{}", provider, happened, cause,
                                cause.ends_with('.') || cause.ends_with('?') ? "" : ".")),
      provider(provider) {}

std::unique_ptr<Kernel> compile_with_blame(const Provider& provider, Node& node) {
  return std::make_unique<BlamedKernel>(provider, blaming(provider, [&] { return provider.compile(node); }));
}

}  // namespace sardonyx
