import sys

from magika import Magika
from reporting import report


def work():
    found = Magika().identify_paths(sys.argv[1:])
    return {"labels": [each.output.label for each in found], "scores": [each.score for each in found]}


report(work)
