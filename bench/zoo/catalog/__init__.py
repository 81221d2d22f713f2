"""Every workload in the zoo, a module for each kind of model."""

from zoo.catalog import audio, classical, language, vision
from zoo.workload import Workload

WORKLOADS: dict[str, Workload] = {
    workload.name: workload
    for family in (vision.WORKLOADS, language.WORKLOADS, audio.WORKLOADS, classical.WORKLOADS)
    for workload in family
}
