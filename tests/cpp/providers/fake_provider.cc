#include "fake_provider.h"

#include "providers/devices/hardware.h"

#include <thread>

#include "onnx/model.h"
#include "optimize/optimizer.h"
#include "providers/partition/regions.h"
#include "runtime/body.h"

namespace sardonyx::testing {
namespace {

void fail_at(const Fake& fake, Fault point) {
  if (fake.fault == point) fail(ErrorCode::kProviderFailure, "injected fault {}", static_cast<int>(point));
}

class RegionKernel final : public Kernel {
 public:
  explicit RegionKernel(Fake& fake) : fake_(fake) { ++fake_.living_kernels; }
  ~RegionKernel() override { --fake_.living_kernels; }

  void infer(Inference& /*node*/) const override {}
  void prepare(Preparation& preparation) override {
    fail_at(fake_, Fault::kPrepare);
    body_.compile(preparation, "body");
  }
  void bind(const Args& /*args*/, std::unique_ptr<Binding>& binding) const override {
    if (!binding) binding = std::make_unique<State>();
  }

  void run(Binding* binding, const Args& args) const override {
    ++fake_.runs;
    fail_at(fake_, Fault::kRun);
    std::this_thread::sleep_for(fake_.delay);
    auto& state = *static_cast<State*>(binding);
    std::vector<Value> inputs(args.input_count());
    for (int i = 0; i < args.input_count(); ++i) inputs[i] = args.input_value(i);
    if (!fake_.remembers || state.results.empty()) body_.run(state.frame, args, inputs, state.results);
    for (int i = 0; i < args.output_count(); ++i) {
      Tensor result = state.results[i].tensor().clone();
      if (fake_.fault == Fault::kWrongResult) *result.data<float>() += 1e6F;
      args.set_output(i, result);
    }
  }

 private:
  struct State : Binding {
    Body::Frame frame;
    std::vector<Value> results;
  };

  Fake& fake_;
  Body body_;
};

class FakeProvider final : public Provider {
 public:
  explicit FakeProvider(Fake& fake) : fake_(fake) {}

  std::string_view name() const override { return fake_.name; }
  bool decides_in_survey() const override { return fake_.surveys; }

  void survey(const PlainModel& plain, FunctionRef<bool(const Node&)> taken) override {
    plain.optimizer.settle_plainly(plain.model.graph);
    std::vector<Node*> nodes = plain.model.graph.nodes();
    std::erase_if(nodes, [&](const Node* node) { return taken(*node) || dislikes(*node); });
    gather_regions(plain.model.graph, *this, nodes);
  }

  std::optional<std::string> decline(const Node& node) const override {
    return fake_.surveys || dislikes(node) ? std::optional("it was told not to") : std::nullopt;
  }

  void lower(Graph& graph, Optimizer& /*optimizer*/) const override {
    fail_at(fake_, Fault::kLower);
    gather_regions(graph, *this);
  }

  std::unique_ptr<Kernel> compile(Node& node) const override {
    fail_at(fake_, Fault::kCompile);
    if (is_region(node)) return std::make_unique<RegionKernel>(fake_);
    return node.take_kernel();
  }

 private:
  bool dislikes(const Node& node) const {
    return fake_.declined.contains(node.op->name) || fake_.declined.contains(node.name);
  }

  Fake& fake_;
};

class FakeFactory final : public ProviderFactory {
 public:
  explicit FakeFactory(std::shared_ptr<Fake> fake) : fake_(std::move(fake)) {}

  std::string_view name() const override { return fake_->name; }
  bool may_serve(DeviceType type) const override {
    return fake_->devices.empty() || type == fake_->devices[0].hardware.type;
  }
  Offer offer(std::span<const HardwareDevice> /*hardware*/) const override {
    ++fake_->offers;
    return {fake_->devices, fake_->refused, fake_->devices.empty() ? "its driver is missing" : ""};
  }

  std::unique_ptr<Provider> create(const ProviderChoice& choice, const Options& session,
                                   const Log& /*log*/) const override {
    require(!choice.options.contains("bogus"), "There is no option 'bogus'.");
    fail_at(*fake_, Fault::kStart);
    ++fake_->starts;
    fake_->last_choice = choice;
    fake_->last_config = session.config;
    return std::make_unique<FakeProvider>(*fake_);
  }

 private:
  std::shared_ptr<Fake> fake_;
};

}  // namespace

SharedFactory fake_factory(std::shared_ptr<Fake> fake) {
  return std::make_shared<FakeFactory>(std::move(fake));
}

void WithFakes::TearDown() {
  for (const SharedFactory& factory : factories_) remove_provider_factory(*factory);
  for (const Registration& registration : registrations_) registration.undo();
}

Fake& WithFakes::add(const std::string& name) {
  const auto fake = std::make_shared<Fake>();
  fake->name = name;
  add_provider_factory(factories_.emplace_back(fake_factory(fake)));
  return *fake;
}

Options WithFakes::logged(Options options) {
  options.intra_threads = 1;
  options.log_sink = [this](const LogMessage& message) { warnings_.emplace_back(message.text); };
  return options;
}

std::string WithFakes::refusal(const std::string& model, Options options, ErrorCode code) {
  return error_of(code, [&] { load(model, options); });
}

std::string error_of(ErrorCode code, const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    return error.what();
  }
  return "nothing was thrown";
}

::testing::AssertionResult mentions(const std::string& text, const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    if (text.find(part) == std::string::npos)
      return ::testing::AssertionFailure() << "no '" << part << "' in: " << text;
  }
  return ::testing::AssertionSuccess();
}

std::vector<std::string> described(const std::vector<HardwareDevice>& devices) {
  std::vector<std::string> texts;
  for (const HardwareDevice& device : devices) {
    texts.push_back(to_text(device));
    for (const auto& [key, value] : device.metadata)
      texts.back() += key == "Description" ? "" : " " + key + "=" + value;
  }
  return texts;
}

std::string chain_of(const Session& session) {
  std::string text;
  for (const ProviderChoice& provider : session.providers())
    text += (text.empty() ? "" : " ") + (provider.name == kCpu ? "CPU" : provider.name);
  return text;
}

std::string places_of(const Session& session) {
  std::string text;
  for (const NodePlacement& node : session.placement())
    text += (text.empty() ? "" : " ") + node.name + ":" + (node.provider == kCpu ? "CPU" : node.provider);
  return text;
}

}  // namespace sardonyx::testing
