"""Tells whether Sardonyx is right and fast on this machine's GPU and cores. `make gpu-check` calls this."""

import argparse
import dataclasses
import importlib.util
import sys

import sardonyx
from gpu_check import cores, models
from gpu_check.card import VULKAN, Card, Outcome, try_on
from sardonyx import _native
from sardonyx._cli import arguments, terminal, units
from sardonyx._measure.roofline import Limits

#: Below this, as on a software driver or an old integrated GPU, full sizes would take too long.
_LEAST_FLOPS_FOR_FULL_SIZE = 3e11


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m gpu_check", description=__doc__)
    add = parser.add_argument
    add("words", nargs="*", metavar="WORD", help="keep to the models whose titles hold one of these")
    add("--device", type=int, default=0, metavar="N", help="as `sardonyx devices` lists it (default: 0)")
    add("--option", action="append", default=[], metavar="KEY=VALUE", help="of the provider; repeatable")
    add("--seconds", type=float, default=1.0, help="timing of each model (default: %(default)s)")
    add("--json", action="store_true", help="print JSON in place of tables")
    return parser.parse_args()


def find_device(device_id: int) -> sardonyx.OrtEpDevice:
    devices = [each for each in sardonyx.get_ep_devices() if each.ep_name == VULKAN]
    if not 0 <= device_id < len(devices):
        raise terminal.CommandError(
            f"There is no Vulkan device {device_id}; this machine has {len(devices)}. "
            "`sardonyx devices` says why. A card needs libvulkan.so.1 and its vendor's driver."
        )
    return devices[device_id]


def provider_options(settings: list[str], device_id: int) -> dict[str, str]:
    if malformed := [each for each in settings if "=" not in each]:
        raise terminal.CommandError(f"--option takes KEY=VALUE; got '{malformed[0]}'.")
    return {**dict(each.split("=", 1) for each in settings), "device_id": str(device_id)}


def show(outcomes: list[Outcome], scaling: list[cores.Scaling], notes: list[str]) -> None:
    terminal.show_table(
        "On the device, with the tensors kept there",
        ["Model", ">Off the CPU by", ">Time", ">Of the limit", "Limit", ">Aim", ">PyTorch", ">Over PyTorch"],
        (
            [
                each.title,
                units.difference(each.difference),
                units.duration(each.seconds),
                units.share(each.share_of_limit),
                each.limited_by or "FAILED",
                units.share(each.aim),
                units.duration(each.pytorch_seconds),
                units.ratio(each.pytorch_seconds and each.seconds and each.pytorch_seconds / each.seconds),
            ]
            for each in outcomes
        ),
    )
    terminal.show_table(
        "On the CPU",
        ["Model", ">Threads", ">Time", ">Over 1 thread", ">Over ONNX Runtime"],
        (
            [
                each.title,
                each.threads,
                units.duration(each.seconds),
                *map(units.ratio, (each.speedup, each.lead)),
            ]
            for each in scaling
        ),
    )
    terminal.say("\n".join(notes))


def verdict(outcomes: list[Outcome], problems: list[str]) -> list[str]:
    aimed = [(each.share_of_limit or 0) >= each.aim for each in outcomes if each.aim]
    right = sum(each.problem is None for each in outcomes)
    return [
        *problems,
        f"Right: {right} of {len(outcomes)} models agree with the CPU.",
        f"Fast: {sum(aimed)} of {len(aimed)} reach their aim.",
    ]


def main() -> int:
    options = parse_arguments()
    arguments.require_positive(options.seconds, "--seconds")
    device = find_device(options.device)
    settings = provider_options(options.option, options.device)
    name = device.device.metadata["Description"]
    with terminal.progress(f"Measuring the limits of {name}"):
        limits = Limits(*_native.measure_device_limits(VULKAN, options.device))
    gigaflops, gigabytes = limits.flops_per_second / 1e9, limits.bytes_per_second / 1e9
    notes = [f"{name}: {gigaflops:,.0f} GFLOP/s in float32, and {gigabytes:,.1f} GB/s."]
    if device.is_software:
        notes.append("This is a software driver, so its times say nothing of any card.")

    peer = None
    if importlib.util.find_spec("torch"):
        from gpu_check import pytorch

        peer = pytorch.device_named(name)
        notes.append(f"PyTorch {pytorch.VERSION} runs on its device '{peer}', eagerly and without TF32.")
    card = Card(options.device, settings, limits, peer)

    def chosen(trials: list[models.Trial]) -> list[models.Trial]:
        return [
            each for each in trials if not options.words or any(word in each.title for word in options.words)
        ]

    on_card = chosen(models.trials(1 if limits.flops_per_second >= _LEAST_FLOPS_FOR_FULL_SIZE else 16))
    on_cores = chosen(models.trials_of_cores())
    if not on_card and not on_cores:
        raise terminal.CommandError("No model's title holds any of those words. Leave them out to run all.")
    outcomes, scaling = [], []
    for trial in on_card:
        with terminal.progress(trial.title):
            outcomes.append(try_on(card, trial, options.seconds))
    for trial in on_cores:
        with terminal.progress(f"{trial.title}, on the CPU"):
            scaling += cores.scale(
                trial, cores.thread_counts(_native.default_thread_count()), options.seconds
            )

    rows: list[Outcome | cores.Scaling] = [*outcomes, *scaling]
    problems = [f"{each.title}: {each.problem}" for each in rows if each.problem]
    if options.json:
        terminal.show_json(
            {
                "device": name,
                "limits": dataclasses.asdict(limits),
                "models": list(map(dataclasses.asdict, outcomes)),
                "cores": list(map(dataclasses.asdict, scaling)),
            }
        )
    else:
        show(outcomes, scaling, notes + verdict(outcomes, problems))
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(terminal.report_failure(main))
