"""From the operators of some models to all that a build needs to run them as the full build does."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from reduction.sources import Rule, Source, operators_in, read_sources, source_of_operator

#: What the CPU adds to a model with attention, so that it computes only the rows that are needed.
_SKIPPING_ROWS = (
    "Where sardonyx.ForeseenSizes sardonyx.NeededRows sardonyx.PackRows sardonyx.UnmaskedTokens"
    " sardonyx.UnpackRows"
)

#: What an operator needs though its source does not name it.
_UNNAMED = {
    "Shape": "Gather",  # Reorders the sizes of a channels-last image.
    "Tile": "Expand ScatterElements Shape",  # Its form before opset 6.
    "MatMul": "sardonyx.GatherColumns",  # Reads a tied embedding from the packed weights.
    "Sum": "Add",
    "Attention": _SKIPPING_ROWS,
    "microsoft.MultiHeadAttention": _SKIPPING_ROWS,
    "sardonyx.FusedAttention": _SKIPPING_ROWS,
    "sardonyx.ProjectedAttention": _SKIPPING_ROWS,
    "Mean": "Add",
    "microsoft.FusedGemm": (
        "Elu HardSigmoid LeakyRelu Relu Selu Sigmoid Softplus Softsign Tanh ThresholdedRelu"
    ),
}


@dataclass(frozen=True)
class Needs:
    operators: set[str]
    rules: list[Rule]

    def sources(self, *, vulkan: bool, without: Collection[str] = ()) -> set[str]:
        """The files to compile: all but the operators, rules and kernels that nothing kept refers to."""
        files = read_sources()
        wanted = {source_of_operator()[name].path for name in self.operators}
        wanted |= {rule.path for rule in self.rules}
        optional = ("ops/", "kernels/", "optimize/rules/")
        without = {*without, *(path for path in files if not vulkan and path.startswith("providers/vulkan/"))}
        wanted |= {path for path in files if path.endswith(".cc") and not path.startswith(optional)}
        reached = wanted.difference(without)
        while True:
            more = {header for path in reached for header in files[path].includes if header in files}
            more |= {path for path, source in files.items() if _implements(source, reached)}
            more.difference_update(without)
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
    # Every build links the tables of unary and binary functions, so each keeps a row.
    kept = _with_expansions([*operators, *operators_in("kInEveryBuild"), "Relu", "Add"])
    # Not for Gemm alone: that is a classifier's head, which would save less than their code takes.
    if "MatMul" in operators:
        kept |= _with_expansions(
            ["sardonyx.HalfLinear", "sardonyx.GatherHalfColumns", "sardonyx.PairedLinear"]
        )
    if kept & operators_in("kConvs"):
        kept |= _with_expansions(["sardonyx.PairedLinear"])
    if "sardonyx.FusedElementwise" in operators:
        # A saved one names its steps in an attribute, which no config shows.
        kept |= {*source_of_operator()["Add"].operators, *source_of_operator()["Tanh"].operators}
    every_rule = [rule for source in read_sources().values() for rule in source.rules]
    while True:
        rules = [rule for rule in every_rule if all(group & kept for group in rule.needs)]
        more = _with_expansions(name for rule in rules for name in rule.emits)
        if more <= kept:
            return Needs(kept, rules)
        kept |= more
