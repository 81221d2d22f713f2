// One step of a gradient descent. The inputs are the rate, the step's number, then groups of tensors: the
// parameters, their gradients, and each kind of state. The outputs are the new parameters and states.

#include <array>
#include <cmath>

#include "graph/op.h"

namespace sardonyx {
namespace {

/// `Method::update` takes the rate, whether this is the first step, a parameter, its gradient and its states.
template <class Method>
struct Descent {
  static constexpr int kGroups = 2 + Method::kStates;

  Method method;
  double decay;
  explicit Descent(const Attributes& attributes)
      : method(attributes), decay(attributes.real("norm_coefficient", 0)) {}

  void infer(Inference& node) const {
    const int count = (node.input_count() - 2) / kGroups;
    require(node.input_count() == 2 + count * kGroups && node.output_count() == count * (kGroups - 1),
            "each parameter needs {} inputs and {} outputs", kGroups, kGroups - 1);
    for (int i = 0; i < node.output_count(); ++i) node.set_type(i, node.type(2 + i % count));
    for (int i = 0; i < count * kGroups; ++i) {
      const int parameter = 2 + i % count;
      node.require_type(parameter, kFloats);
      node.require_same_type(parameter, 2 + i);
      const Dims& shape = node.shape(2 + i, node.rank(parameter));
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        unify(shape[axis], node.shape(parameter)[axis],
              "the sizes of a parameter, its gradient and its state");
      }
      node.set_shape(i, node.shape(parameter));
    }
  }

  void run(const Args& args) const {
    const int count = (args.input_count() - 2) / kGroups;
    const double rate = method.adjusted_rate(to_double(args.input(0)), to_double(args.input(1)));
    const bool is_first = to_int(args.input(1)) <= 0;
    for (int p = 0; p < count; ++p) {
      dispatch(kFloats, args.input(2 + p).type(), [&]<class T>() {
        for (int64_t i = 0; i < args.output(p).size(); ++i) {
          std::array<double, Method::kStates> states{};
          for (int s = 0; s < Method::kStates; ++s) states[s] = args.in<T>(2 + (2 + s) * count + p)[i];
          const double x = args.in<T>(2 + p)[i];
          const double gradient = decay * x + args.in<T>(2 + count + p)[i];
          args.out<T>(p)[i] = static_cast<T>(method.update(rate, is_first, x, gradient, states.data()));
          for (int s = 0; s < Method::kStates; ++s)
            args.out<T>((1 + s) * count + p)[i] = static_cast<T>(states[s]);
        }
      });
    }
  }
};

struct Adagrad {
  static constexpr int kStates = 1;
  double rate_decay;
  double epsilon;
  explicit Adagrad(const Attributes& attributes)
      : rate_decay(attributes.real("decay_factor", 0)), epsilon(attributes.real("epsilon", 1e-6F)) {}

  double adjusted_rate(double rate, double step) const { return rate / (1 + step * rate_decay); }
  double update(double rate, bool /*is_first*/, double x, double gradient, double* squares) const {
    *squares += gradient * gradient;
    return x - rate * gradient / (std::sqrt(*squares) + epsilon);
  }
};

struct Adam {
  static constexpr int kStates = 2;
  double alpha;
  double beta;
  double epsilon;
  double decay_after;
  explicit Adam(const Attributes& attributes)
      : alpha(attributes.real("alpha", 0.9F)),
        beta(attributes.real("beta", 0.999F)),
        epsilon(attributes.real("epsilon", 1e-6F)),
        decay_after(attributes.real("norm_coefficient_post", 0)) {}

  double adjusted_rate(double rate, double step) const {
    return step > 0 ? rate * std::sqrt(1 - std::pow(beta, step)) / (1 - std::pow(alpha, step)) : rate;
  }
  double update(double rate, bool /*is_first*/, double x, double gradient, double* moments) const {
    moments[0] = alpha * moments[0] + (1 - alpha) * gradient;
    moments[1] = beta * moments[1] + (1 - beta) * gradient * gradient;
    return (1 - decay_after) * (x - rate * moments[0] / (std::sqrt(moments[1]) + epsilon));
  }
};

struct Momentum {
  static constexpr int kStates = 1;
  double alpha;
  double beta;
  bool is_nesterov;
  explicit Momentum(const Attributes& attributes)
      : alpha(attributes.real("alpha")),
        beta(attributes.real("beta")),
        is_nesterov(attributes.choice("mode", {"standard", "nesterov"}, false)) {}

  static double adjusted_rate(double rate, double /*step*/) { return rate; }
  double update(double rate, bool is_first, double x, double gradient, double* velocity) const {
    *velocity = alpha * *velocity + (is_first ? 1 : beta) * gradient;
    return x - rate * (is_nesterov ? gradient + alpha * *velocity : *velocity);
  }
};

}  // namespace

SARDONYX_OP(training, Adagrad, Descent<Adagrad>, .inputs = {5, kVariadic}, .outputs = {2, kVariadic},
            .traits = kTakesHalves);
SARDONYX_OP(training, Adam, Descent<Adam>, .inputs = {6, kVariadic}, .outputs = {3, kVariadic},
            .traits = kTakesHalves);
SARDONYX_OP(training, Momentum, Descent<Momentum>, .inputs = {5, kVariadic}, .outputs = {2, kVariadic},
            .traits = kTakesHalves);

}  // namespace sardonyx
