"""The verdict and the candidates, in words."""

from collections.abc import Iterable

import numpy as np
from astropy.table import Table

from hcbi.compare import Findings


def verdict(findings: Findings) -> str:
    """One sentence: how many candidates there are, and at what risk."""
    count, risk = len(findings.candidates), findings.search.false_alarm
    found = {0: "No companion was found", 1: "1 candidate companion was found"}
    subject = found.get(count, f"{count} candidate companions were found")
    return f"{subject} at a false-alarm probability of {100 * risk:.3g}% for the whole field."


def reach(findings: Findings) -> str:
    """One sentence: where the search looked, and how deep."""
    combined = findings.detections["combined"].snr
    searched = abs(combined.offsets)[findings.search.field(combined)]
    words = f"The search covers {searched.min():.0f} to {searched.max():.0f} mas"
    limits = findings.limits
    if "combined" not in limits.colnames:
        return f"{words}. Contrasts are unknown, since a map does not state its sensitivity."
    known = limits[np.isfinite(limits["combined"])]
    rows = known[[len(known) // 6, len(known) // 2]]
    depths = (f"{row['combined']:.1e} at {row['separation_mas']:.0f} mas" for row in rows)
    return f"{words}, and reaches a contrast of {' and '.join(depths)}."


def candidate_rows(candidates: Table) -> list[list[str]]:
    """The main columns as text, under a row of headings."""
    columns = {
        "dx (mas)": "dx_mas",
        "dy (mas)": "dy_mas",
        "sep. (mas)": "separation_mas",
        "PA (deg)": "position_angle_deg",
    }
    rows = [["#", *columns, "contrast", "Δmag", "S/N", "false alarm"]]
    for number, row in enumerate(candidates, 1):
        chance = row["false_alarm"]
        rows.append(
            [
                str(number),
                *(_with_error(row[name], row[f"{name}_err"]) for name in columns.values()),
                _contrast(row["contrast"], row["contrast_err"]),
                f"{row['delta_mag']:.2f} ± {row['delta_mag_err']:.2f}"
                if row["contrast"] > 0
                else "",
                f"{row['snr']:.1f}",
                "< 1e-6" if chance < 1e-6 else f"{chance:.1e}",
            ]
        )
    return rows


def curve_rows(curves: Table) -> list[list[str]]:
    """Contrast curves as text, under a row of headings."""
    return [["method", "sep. (mas)", "50% found", "90% found", "recovered"]] + [
        [
            row["method"],
            f"{row['separation_mas']:.0f}",
            *(
                _contrast(row[n], row[f"{n}_err"]) if row[n] > 0 else "-"
                for n in ("contrast_50", "contrast_90")
            ),
            f"{row['recovered']} of {row['injected']}",
        ]
        for row in curves
    ]


def aligned(rows: list[list[str]]) -> str:
    """Rows of cells as right-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)


def summary(findings: Findings, notes: Iterable[str]) -> str:
    """What the terminal shows at the end of a job."""
    lines = [verdict(findings), *notes, reach(findings)]
    if len(findings.candidates):
        lines += ["", aligned(candidate_rows(findings.candidates))]
    return "\n".join(lines)


def _with_error(value: float, error: float) -> str:
    decimals = 1 if error >= 0.095 else 2
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"


def _contrast(value: float, error: float) -> str:
    if not value > 0:
        return "unknown"
    power = int(np.floor(np.log10(value)))
    return f"({value / 10**power:.2f} ± {error / 10**power:.2f})e{power}"
