"""The papers' scripts, run with --quick."""

import runpy
import sys
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from matplotlib.figure import Figure

pytestmark = pytest.mark.slow

SCRIPTS = Path(__file__).parents[2] / "demos" / "papers"


@pytest.fixture
def script(monkeypatch):
    """Runs a script and returns its figures by name. Only with `draw` are they rendered."""
    monkeypatch.syspath_prepend(SCRIPTS)
    savefig = Figure.savefig

    def run(name, *arguments, draw=False):
        figures = {}

        def save(figure, path, **options):
            figures[path.stem] = figure
            if draw:
                savefig(figure, path, **options)

        monkeypatch.setattr(Figure, "savefig", save)
        monkeypatch.setattr(sys, "argv", [name, "--quick", *map(str, arguments)])
        runpy.run_path(str(SCRIPTS / name), run_name="__main__")
        return figures

    with mpl.rc_context():
        yield run


def check_figures(figures, folder, count):
    assert set(figures) == {f"figure-{n + 1}" for n in range(count)}
    for name, figure in figures.items():
        assert (folder / f"{name}.png").stat().st_size > 10_000
        assert "SIMULATED" in figure.get_supxlabel()
        for bar in (image.colorbar for ax in figure.axes for image in ax.images):
            assert bar is None or bar.ax.get_xlabel() or bar.ax.get_ylabel()


def test_hcbi_figures_and_their_reuse(script, tmp_path):
    check_figures(script("hcbi_paper.py", "-o", tmp_path, draw=True), tmp_path, 6)
    brightest = Table.read(tmp_path / "photometry.ecsv")[0]
    assert [brightest[n] for n in brightest.colnames[2:]] == pytest.approx([1] * 6, abs=0.35)
    chi2 = dict(Table.read(tmp_path / "fits.ecsv").iterrows("fit", "chi2"))
    assert chi2["paper, 10 frames"] != chi2["paper, 10 frames, no auxiliary"]

    def state():
        costly = [*tmp_path.glob("*.h5"), tmp_path / "stand-in.fits"]
        tables = [path.read_text() for path in sorted(tmp_path.glob("*.ecsv"))]
        return {path: path.stat().st_mtime_ns for path in costly}, tables

    before = state()
    assert len(before[0]) > 4
    script("hcbi_paper.py", "-o", tmp_path)
    assert state() == before


def test_rqa_figures_and_own_frames(script, tmp_path):
    first, own = tmp_path / "first", tmp_path / "own"
    check_figures(script("rqa_paper.py", "-o", first, draw=True), first, 10)
    table = Table.read(first / "table-1.ecsv")
    free = table[table["map"] == "sfi"][0]
    assert len(table) == 14
    assert free["snr_1e-3"] > max(2, free["snr_5e-4"])

    path = (first / "stand-in.fits").rename(tmp_path / "my $star$.fits")
    figures = script("rqa_paper.py", "-o", own, "--sequence", path)
    assert all(f.get_supxlabel().startswith(f"Frames: {path.name}") for f in figures.values())
    assert (Table.read(own / "table-1.ecsv") == table).all()


def test_the_limit_stops_at_the_first_planet_under_a_false_peak(script, noise_map):
    paper = runpy.run_path(str(SCRIPTS / "hcbi_paper.py"))
    places, heights = paper["PLACES"], 1e5 * paper["CONTRASTS"]
    heights[-1] = 100
    sky = noise_map(0, [*zip(places, heights, strict=True), (-230 - 150j, 80)], shape=(100, 100))
    found = paper["limit"](sky, places)
    assert found == {"limit": 1e-3, "seen": 6, "highest_false": pytest.approx(80, rel=0.15)}


@pytest.mark.parametrize("fault", ["missing.fits", "has 20 frames", "another job"])
def test_bad_input_is_refused_and_nothing_is_overwritten(script, tmp_path, capsys, fault):
    (tmp_path / "figure-1.png").write_text("mine")
    fits.writeto(tmp_path / "short.fits", np.ones((20, 16, 16), np.int16))
    path = tmp_path / ("short.fits" if "frames" in fault else fault)
    with pytest.raises(SystemExit, match="2"):
        script("rqa_paper.py", "-o", tmp_path, *["--sequence", path] * (fault != "another job"))
    (line,) = capsys.readouterr().err.splitlines()
    assert fault in line
    assert {path.name for path in tmp_path.iterdir()} == {"figure-1.png", "short.fits"}
    assert (tmp_path / "figure-1.png").read_text() == "mine"
