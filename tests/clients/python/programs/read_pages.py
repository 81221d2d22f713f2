import sys

from rapidocr import RapidOCR
from reporting import report


def work():
    pages = list(map(RapidOCR(), sys.argv[1:]))
    return {
        "lines": [line for page in pages for line in page.txts],
        "scores": [score for page in pages for score in page.scores],
        "boxes": [box for page in pages for box in page.boxes],
    }


report(work)
