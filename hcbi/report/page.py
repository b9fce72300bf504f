"""report.html: one page that needs no other file."""

import base64
import functools
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from html import escape
from importlib import resources
from string import Template
from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from hcbi._runtime.mpi import share
from hcbi._runtime.storage import FORMAT_VERSION
from hcbi.compare import Findings
from hcbi.frames import Sequence
from hcbi.methods.series import aligned_average, kept_frames
from hcbi.report import plots, text
from hcbi.skymap import SkyMap

#: These figures are also written as PDF.
FOR_PAPERS = ("candidates", "maps", "limits")

#: The pictures that a preliminary report goes without.
AFTER_HCBI = ("residuals", "frames")


@dataclass(frozen=True, eq=False, kw_only=True)
class Report:
    """What the page shows. All text is escaped.

    Attributes
    ----------
    findings : Findings
    title : str
        Names the data.
    notes : tuple of str
        What the reader must know beside the verdict.
    sequence : Sequence, optional
        If the frames were analysed in one piece.
    segments : astropy.table.Table, optional
    average : SkyMap, optional
        Otherwise, the segments and the star's image in them.
    derotated : bool
    diagnostics : mapping
        Of HCBI's fit.
    fit_pictures : mapping of str to bytes
        PNG files of HCBI's fit.
    listings : mapping of str to str
        Settings and versions, by heading.
    """

    findings: Findings
    title: str
    notes: tuple[str, ...] = ()
    sequence: Sequence | None = None
    segments: Table | None = None
    average: SkyMap | None = None
    derotated: bool = False
    preliminary: bool = False
    diagnostics: Mapping[str, Any] = field(default_factory=dict)
    fit_pictures: Mapping[str, bytes] = field(default_factory=dict)
    listings: Mapping[str, str] = field(default_factory=dict)

    def pictures(self, comm: Any = None) -> dict[str, bytes]:
        """The PNG files by name, with PDF files unless `preliminary`. Ranks share the drawing."""
        findings, sequence = self.findings, self.sequence
        skies = {name: detection.snr for name, detection in findings.detections.items()}
        average = aligned_average(sequence) if sequence else self.average
        drawings: dict[str, Callable[[], Figure]] = {
            "maps": lambda: plots.maps(
                skies | findings.products | {n: d.snr for n, d in findings.excess.items()}
            ),
            "candidates": lambda: plots.candidates(findings, average, self.title),
            "residuals": lambda: plots.residuals(findings),
        }
        if len(findings.limits.colnames) > 1:
            drawings["limits"] = lambda: plots.limits(findings)
        if sequence:
            drawings["frames"] = lambda: plots.frames(sequence)
        if (segments := self.segments) is not None:
            drawings["segments"] = lambda: plots.segments(segments)
        if self.preliminary:
            # HCBI waits for this report, and its own will have the rest.
            drawings = {name: drawings[name] for name in drawings if name not in AFTER_HCBI}
        jobs = [functools.partial(_drawn, *item, not self.preliminary) for item in drawings.items()]
        of_fit = {f"hcbi-{name}.png": png for name, png in self.fit_pictures.items()}
        return dict(ChainMap(of_fit, *share(jobs, comm)))

    def html(self, pictures: Mapping[str, bytes]) -> str:
        """The page, with `pictures` inside it."""
        findings = self.findings

        def picture(name: str) -> str:
            if f"{name}.png" not in pictures:
                return ""
            data = base64.b64encode(pictures[f"{name}.png"]).decode()
            return f'<img alt="{escape(name)}" src="data:image/png;base64,{data}">'

        lie = (
            "with north up and east left" if self.derotated else "in the orientation of the frames"
        )
        maps = _MAPS.format(lie) + _PRODUCTS * bool(findings.products)
        segments = self.segments
        sections = {
            "Candidates": [*_candidates(findings), picture("candidates")],
            "Maps": [_paragraph(maps), picture("maps")],
            "Contrast curves": [
                _paragraph(
                    _LIMITS if "limits.png" in pictures else "No map states its sensitivity."
                ),
                picture("limits"),
            ],
            "Residuals": [_paragraph(_RESIDUALS), _statistics(findings), picture("residuals")],
            "Frame quality": [_quality(self.sequence), picture("frames")] if self.sequence else [],
            "Segments": [_segments(segments), picture("segments")] if segments else [],
            "Fit diagnostics" + " of the first segment" * bool(segments): [
                *([_diagnostics(self.diagnostics)] if self.diagnostics else []),
                *(picture(f"hcbi-{name}") for name in self.fit_pictures),
            ],
            "Settings": [
                f"<h3>{escape(heading)}</h3>\n<pre>{escape(listing)}</pre>"
                for heading, listing in self.listings.items()
            ],
        }
        verdict = [
            f"<h1>{escape(text.verdict(findings))}</h1>",
            *(f'<p class="note">{escape(note)}</p>' for note in self.notes),
            _paragraph(text.reach(findings)),
            _paragraph(f"Data: {self.title}"),
        ]
        template = resources.files("hcbi.report").joinpath("page.html").read_text("utf-8")
        return Template(template).substitute(
            format=FORMAT_VERSION,
            title=escape(self.title),
            verdict="\n".join(verdict),
            sections="\n".join(
                "\n".join([f"<h2>{heading}</h2>", *parts])
                for heading, parts in sections.items()
                if parts
            ),
        )


_CANDIDATES = (
    "Errors are 1σ. The position angle runs from +y towards −x, or from north through east if the "
    "maps are derotated or have a celestial WCS. The false alarm is the chance that noise alone "
    "makes a peak this significant anywhere in the field. An optical ghost looks like a companion."
)
_MAPS = "Each map is in units of its own noise, {}; grey is no data."
_PRODUCTS = " Names with -x- are the papers' products, whose values are not significances."
_LIMITS = (
    "The contrast at which a companion reaches the threshold, and so is found about half of the "
    "time. The command hcbi contrast measures this by injection and recovery, also for the "
    "RQA maps, which saturate and are not shown here."
)
_RESIDUALS = (
    "Away from the candidates: each map's weight in the combined one, its kurtosis (3 for a "
    "Gaussian) and its correlation with the others."
)


def _drawn(name: str, drawing: Callable[[], Figure], pdf: bool) -> dict[str, bytes]:
    figure = drawing()
    files = {f"{name}.png": plots.png(figure)}
    return files | ({f"{name}.pdf": plots.pdf(figure)} if pdf and name in FOR_PAPERS else {})


def _paragraph(words: str) -> str:
    return f"<p>{escape(words)}</p>"


def _table(rows: Iterable[Iterable[str]]) -> str:
    head, *body = (
        "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for index, row in enumerate(rows)
        for tag in ["td" if index else "th"]
    )
    parts = f"<thead>{head}</thead><tbody>{''.join(body)}</tbody>"
    return f'<div class="table"><table>{parts}</table></div>'


def _candidates(findings: Findings) -> list[str]:
    if not len(findings.candidates):
        return [_paragraph("No peak passes the threshold.")]
    return [_table(text.candidate_rows(findings.candidates)), _paragraph(_CANDIDATES)]


def _statistics(findings: Findings) -> str:
    residuals, names = findings.residuals, list(findings.detections)
    rows = [["map", "weight", "kurtosis", *names]]
    for name, kurtosis in residuals.kurtosis.items():
        weight = f"{findings.weights[name]:.0%}" if name in findings.weights else ""
        correlations = (f"{residuals.correlation[name][other]:.2f}" for other in names)
        rows.append([name, weight, f"{kurtosis:.1f}", *correlations])
    return _table(rows)


def _quality(sequence: Sequence) -> str:
    count, height, width = sequence.electrons.shape
    kept, instrument = kept_frames(sequence), sequence.instrument
    masked = 1 - np.count_nonzero(sequence.valid) / (kept.sum() * height * width)
    motion = np.sqrt(np.sum(sequence.shifts[kept] ** 2, 1).mean())
    return _paragraph(
        f"{kept.sum()} of {count} frames were kept. They have {width} × {height} pixels of "
        f"{instrument.pixel_scale:.3g} mas ({instrument.sampling:.2f} per λ/D), of which "
        f"{masked:.1%} are masked. The image moved by {motion:.1f} mas rms."
    )


def _segments(table: Table) -> str:
    used, excess = table[table["left_out"] == ""], table.meta["noise_excess"]
    return _paragraph(
        f"{used['kept'].sum()} of {(table['stop'] - table['start']).sum()} frames were kept, in "
        f"{len(used)} segments whose parallactic angles span {np.ptp(used['angle_deg']):.1f}°. "
        "What stands still does not average down. The joined maps' noise, over what independent "
        f"segments would leave: {', '.join(f'{name} {x:.2f}' for name, x in excess.items())}."
    )


def _diagnostics(diagnostics: Mapping[str, Any]) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, list | tuple | np.ndarray):
            return ", ".join(map(cell, value))
        return f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)

    return _table([["quantity", "value"], *([key, cell(v)] for key, v in diagnostics.items())])
