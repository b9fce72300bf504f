"""From maps to detections: sensitivity, combination, false alarms, candidates, contrast curves."""

from hcbi.compare.candidates import Calibration
from hcbi.compare.combination import combine
from hcbi.compare.detection import Detection
from hcbi.compare.findings import Findings, Search, assess
from hcbi.compare.products import geometric_mean, paper_products
from hcbi.compare.sensitivity import Survey
from hcbi.compare.snr import paper_snr, small_sample_snr, snr_map
from hcbi.skymap.regrid import regrid

__all__ = [
    "Calibration",
    "Detection",
    "Findings",
    "Search",
    "Survey",
    "assess",
    "combine",
    "geometric_mean",
    "paper_products",
    "paper_snr",
    "regrid",
    "small_sample_snr",
    "snr_map",
]
