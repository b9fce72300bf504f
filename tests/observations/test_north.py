import pytest
from astropy.io import fits
from astropy.table import Table

import hcbi
from hcbi import Rotation, Segments, Settings, SkyMap


@pytest.mark.parametrize("derotated", [True, False])
def test_only_derotated_results_say_that_north_is_up(turning, tmp_path, monkeypatch, derotated):
    monkeypatch.setattr("hcbi.report.page.Report.pictures", lambda *_: {})
    rotation = Rotation(angles=turning["angles"]) if derotated else Rotation()
    settings = Settings(methods="dark-speckle", segments=Segments(length=40), rotation=rotation)
    hcbi.run(turning["frames"], turning["instrument"], output=tmp_path, settings=settings)
    words, compass = ("north up, east left", (1j, -1)) if derotated else (None, (None, None))
    for name in ("combined", "dark-speckle"):
        with fits.open(path := tmp_path / f"maps/{name}.fits") as hdus:
            assert [hdu.header.get("ORIENT") for hdu in hdus] == [words] * 2
        assert ((sky := SkyMap.read(path)).north, sky.east) == compass
    for name in ("candidates", "limits"):
        assert Table.read(tmp_path / f"{name}.ecsv").meta.get("orientation") == words
