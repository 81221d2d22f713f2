#pragma once

// How an operator is declared. It is a plain struct, with whichever of these members it needs:
//
//   explicit Op(const Attributes&);               reads and checks the attributes
//   void infer(Inference&) const;                 the shape rule, which also validates the inputs
//   void prepare(Preparation&);                   packs constant inputs, once
//   Plan bind(const Args&) const;                 works out whatever depends on the shapes alone
//   void run(const Args&) const;                  or run(const Plan&, const Args&) after bind,
//                                                 or run(State&, const Args&) with a nested type State that
//                                                 each caller keeps from run to run
//   double flops(const Args&) const;              for the profiler
//
// `bind` and `run` are skipped when every output is empty. See docs/contributors/adding-an-operator.md.

#include <memory>
#include <type_traits>

#include "graph/attributes.h"
#include "graph/kernel.h"
#include "graph/op_def.h"
#include "tensor/shapes.h"
#include "tensor/values.h"

namespace sardonyx {
namespace detail {

template <class T>
struct Bound final : Binding {
  explicit Bound(T bound) : value(std::move(bound)) {}
  T value;
};

template <class Op>
concept Binds = requires(const Op op, const Args args) { op.bind(args); };
template <class Op>
concept KeepsState = requires { typename Op::State; };
template <class Op>
concept RunsPlainly = requires(const Op op, const Args args) { op.run(args); };
template <class Op>
concept Expands = requires(const Op op, Builder& graph, const Node& node) { op.expand(graph, node); };

template <class Op>
class OpKernel final : public Kernel {
 public:
  explicit OpKernel(const Attributes& attributes) : op_(make(attributes)) {}

  static std::unique_ptr<Kernel> create(const Attributes& attributes) {
    return std::unique_ptr<Kernel>(new OpKernel(attributes));
  }

  void infer([[maybe_unused]] Inference& node) const override {
    if constexpr (!Expands<Op>) op_.infer(node);
  }
  std::vector<Edge*> expand([[maybe_unused]] Builder& graph,
                            [[maybe_unused]] const Node& node) const override {
    if constexpr (Expands<Op>) return op_.expand(graph, node);
    return {};
  }
  void prepare([[maybe_unused]] Preparation& preparation) override {
    if constexpr (requires { op_.prepare(preparation); }) op_.prepare(preparation);
  }
  void bind([[maybe_unused]] const Args& args,
            [[maybe_unused]] std::unique_ptr<Binding>& binding) const override {
    if constexpr (Binds<Op>) {
      binding.reset(new Bound(op_.bind(args)));
    } else if constexpr (KeepsState<Op>) {
      if (!binding) binding.reset(new Bound(typename Op::State{}));
    }
  }
  void run([[maybe_unused]] Binding* binding, [[maybe_unused]] const Args& args) const override {
    if constexpr (Binds<Op>) {
      op_.run(static_cast<const Bound<decltype(op_.bind(args))>*>(binding)->value, args);
    } else if constexpr (KeepsState<Op>) {
      op_.run(static_cast<Bound<typename Op::State>*>(binding)->value, args);
    } else if constexpr (RunsPlainly<Op>) {
      op_.run(args);
    }
  }
  double flops([[maybe_unused]] const Args& args) const override {
    if constexpr (requires { op_.flops(args); }) return op_.flops(args);
    return 0;
  }

 private:
  static Op make([[maybe_unused]] const Attributes& attributes) {
    if constexpr (std::is_aggregate_v<Op> || !std::is_constructible_v<Op, const Attributes&>) {
      return Op{};
    } else {
      return Op(attributes);
    }
  }

  Op op_;
};

template <class Op>
consteval OpDef define_op(std::string_view domain, std::string_view name, Signature signature) {
  if (Expands<Op>) signature.traits |= kComposite;
  const bool runs = Binds<Op> || KeepsState<Op> || RunsPlainly<Op>;
  if (runs == ((signature.traits & (kView | kComposite)) != 0)) {
    throw "an operator has a const `run` unless it is a view or a composite";
  }
  return {domain, name, signature, &OpKernel<Op>::create};
}

}  // namespace detail

/// An operator that is replaced at load by the nodes that `kExpand` emits. That returns what stands for each
/// output.
template <std::vector<Edge*> (*kExpand)(Builder&, const Node&)>
struct Composite {
  std::vector<Edge*> expand(Builder& graph, const Node& node) const { return kExpand(graph, node); }
};
}  // namespace sardonyx

/// Declares `Op` as the operator `name` of a domain in `sardonyx::domains`; the rest initialises a
/// `Signature`. It stands in namespace `sardonyx`, at the start of a line, where the build finds it for the
/// operator table.
#define SARDONYX_OP(domain, name, Op, ...)  \
  extern const OpDef kOp_##domain##_##name; \
  constinit const OpDef kOp_##domain##_##name = detail::define_op<Op>(domains::domain, #name, {__VA_ARGS__})
