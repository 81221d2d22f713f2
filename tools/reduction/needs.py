"""From the operators of some models to all that a build needs to run them as the full build does."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from reduction.sources import Source, read_sources, source_of_operator

#: What the reader, the optimiser and the providers may add to any graph.
_ALWAYS = "Cast CastLike Identity Reshape Squeeze Transpose Unsqueeze sardonyx.AlignAxes sardonyx.Region"

#: What an operator needs though its source does not name it.
_UNNAMED = {
    "Shape": "Gather",  # Reorders the sizes of a channels-last image.
    "Tile": "Expand ScatterElements Shape",  # Its form before opset 6.
    "Sum": "Add",
    "Mean": "Add",
    "microsoft.FusedGemm": (
        "Elu HardSigmoid LeakyRelu Relu Selu Sigmoid Softplus Softsign Tanh ThresholdedRelu"
    ),
}


@dataclass(frozen=True)
class Rewrites:
    """The rules of one file. One that lacks an operator declines, so a gap here costs speed and no more."""

    #: They are kept if the models have one of the operators in each of these.
    when: tuple[str, ...]
    #: What they add, besides what their source emits by name.
    adds: str = ""


_CONVS = "Conv ConvTranspose microsoft.FusedConv sardonyx.FusedConv sardonyx.FusedConvTranspose"
_PRODUCTS = "MatMul sardonyx.Linear sardonyx.TransposedMatMul"
_REDUCTIONS = "ReduceMean ReduceSum ReduceMax ReduceL2 ReduceSumSquare"
_NORMS = "LayerNormalization RMSNormalization InstanceNormalization sardonyx.AxisNormalization"
_QUANTIZED = (
    "QuantizeLinear DequantizeLinear DynamicQuantizeLinear MatMulInteger ConvInteger microsoft.MatMulNBits "
    "microsoft.QLinearAdd microsoft.QLinearMul sardonyx.IntegerConv sardonyx.IntegerMatMul"
)
_ELEMENTWISE = "Add Sub Mul Div Pow Max Min PRelu Sum Mean"

REWRITES = {
    "attention.cc": Rewrites((_PRODUCTS, "Softmax Exp"), "sardonyx.FusedAttention sardonyx.Sizes"),
    "block_products.cc": Rewrites(
        ("microsoft.MatMulNBits sardonyx.FusedMatMulNBits",), "sardonyx.JointMatMulNBits"
    ),
    "conv_chains.cc": Rewrites((_CONVS,)),
    "convolutions.cc": Rewrites((f"{_CONVS} BatchNormalization",)),
    "copies.cc": Rewrites(("Expand Tile Split CenterCropPad Slice Pad Gather Concat",)),
    "elementwise_chains.cc": Rewrites((), "sardonyx.FusedElementwise"),
    "elementwise_identities.cc": Rewrites(()),
    "normalizations.cc": Rewrites((f"{_REDUCTIONS} {_NORMS}",), "Softmax LogSoftmax"),
    "one_hot.cc": Rewrites((_PRODUCTS, "OneHot Equal"), "sardonyx.RowLookup"),
    "products.cc": Rewrites((_PRODUCTS,)),
    "quantized_layout.cc": Rewrites((_QUANTIZED, f"{_CONVS} ConvInteger sardonyx.IntegerConv")),
    "quantized_pairs.cc": Rewrites((_QUANTIZED,)),
    "quantized_products.cc": Rewrites((_QUANTIZED,), "sardonyx.FusedMatMulNBits"),
    "reshapes.cc": Rewrites(()),
    "sequences.cc": Rewrites(("SequenceConstruct SequenceEmpty SplitToSequence",)),
    "spelled_activations.cc": Rewrites((_ELEMENTWISE, "Erf Tanh Sigmoid HardSigmoid Clip Min Max")),
    "transposes.cc": Rewrites(()),
    "winograd.cc": Rewrites((_CONVS,)),
}


@dataclass(frozen=True)
class Niche:
    """Rules that most models have no use for, in a file that most need."""

    #: They are kept if a graph can hold one of these operators.
    when: str
    rules: str
    #: What the other rules of their file never emit without them.
    emit: str


NICHES = {
    "convolutions.cc": [
        Niche(
            "BatchNormalization", "conv_batch_normalization batch_normalization_as_arithmetic", "Div Sqrt Sub"
        )
    ],
    "elementwise_identities.cc": [
        Niche("Sum Mean Min Max", "few_variadic_inputs", "Add"),
        Niche("Pow", "exponent_in_type_of_base", "Pow"),
        Niche("Dropout", "dropout_at_inference", "Expand Shape"),
        Niche("Clip Min Max", "extreme_with_scalar", "Clip"),
    ],
}

#: Fused forms that a rule adds only for this operator.
_FUSED = {"ConvTranspose": "sardonyx.FusedConvTranspose", "MatMul": "sardonyx.GatherColumns"}


@dataclass(frozen=True)
class Needs:
    operators: set[str]
    rule_sources: list[Source]
    rules: list[str]

    def sources(self, *, vulkan: bool) -> set[str]:
        """The files to compile: all but the operators, rules and kernels that nothing kept refers to."""
        files = read_sources()
        wanted = {source_of_operator()[name].path for name in self.operators}
        wanted |= {source.path for source in self.rule_sources}
        optional = ("ops/", "kernels/", "optimize/rules/", *([] if vulkan else ["providers/vulkan/"]))
        wanted |= {path for path in files if path.endswith(".cc") and not path.startswith(optional)}
        reached = set(wanted)
        while True:
            more = {header for path in reached for header in files[path].includes if header in files}
            more |= {path for path, source in files.items() if _implements(source, reached)}
            if more <= reached:
                return {path for path in reached if path.endswith(".cc")}
            reached |= more


def _implements(source: Source, headers: Collection[str]) -> bool:
    """A source's interface is the header of its name or, unless it declares operators or rules, the
    header named after its folder if it includes that, or else its first.
    """
    own = source.path.removesuffix(".cc") + ".h"
    if own in read_sources() or source.operators or source.rules:
        return own in headers
    folder = PurePosixPath(source.path).parent
    of_folder = [header for header in source.includes if header == f"{folder}/{folder.name}.h"]
    return source.path.endswith(".cc") and any(
        header in headers for header in (of_folder or source.includes)[:1]
    )


def _with_expansions(operators: Iterable[str]) -> set[str]:
    """Adds every operator that the source of a composite one names."""
    known = source_of_operator()
    found: set[str] = set()
    pending = list(operators)
    while pending:
        name = pending.pop()
        if name in found or name not in known:
            continue
        found.add(name)
        pending += _UNNAMED.get(name, "").split()
        if known[name].expands:
            # Such as microsoft.QLinearSigmoid, which finds Sigmoid by its own name.
            pending += [*known[name].names, name.rpartition(".")[2].removeprefix("QLinear")]
    return found


def needs_of(operators: Collection[str]) -> Needs:
    in_graphs = _with_expansions(operators)
    added = [*_ALWAYS.split(), *(_FUSED[name] for name in in_graphs & _FUSED.keys())]
    # Not for Gemm alone: that is a classifier's head, which would save less than their code takes.
    if "MatMul" in operators:
        added += ["sardonyx.HalfLinear", "sardonyx.GatherHalfColumns"]
    if "sardonyx.FusedElementwise" in in_graphs:
        # A saved one names its steps in an attribute, which no config shows.
        added += [*source_of_operator()["Add"].operators, *source_of_operator()["Tanh"].operators]
    rule_sources = []
    niches: list[Niche] = []
    for file, rewrites in REWRITES.items():
        if all(in_graphs.intersection(group.split()) for group in rewrites.when):
            source = read_sources()[f"optimize/rules/{file}"]
            rule_sources.append(source)
            own = NICHES.get(file, [])
            niches += own
            added += source.emitted.difference(*(niche.emit.split() for niche in own))
            added += rewrites.adds.split()
    kept = _with_expansions([*in_graphs, *added])
    while met := [niche for niche in niches if kept.intersection(niche.when.split())]:
        kept = _with_expansions(kept.union(*(niche.emit.split() for niche in met)))
        niches = [niche for niche in niches if niche not in met]
    idle = {rule for niche in niches for rule in niche.rules.split()}
    rules = [rule for source in rule_sources for rule in source.rules if rule not in idle]
    return Needs(kept, rule_sources, rules)
