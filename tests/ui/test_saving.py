"""Charts as files."""

import zlib
from xml.etree import ElementTree

import pandas as pd
import pytest
import vl_convert

import toolkit as tk
from toolkit.ui.lasting import images, painter

AWKWARD = '<b>a</b> & "b" $x$ \x1b[0m'


def curve(n):
    if n < 0:
        raise ValueError("n must not be negative")
    return tk.curve(pd.DataFrame({"x": range(n), "y": 1.0}), "x", "y", heading=f"{n} points"), AWKWARD


def texts_in(path):
    return [each.text for each in ElementTree.parse(path).iter() if each.text]


def test_a_file_has_the_latest_chart_under_its_settings_and_words(tmp_path):
    widget = tk.live(lambda n, **_: curve(n), n=[2, 3], kind=["this", "that"], body="one;\n  two;")
    widget.controls["n"].value = 7
    widget.save(tmp_path / "a.svg")
    texts = texts_in(tmp_path / "a.svg")
    assert texts[:5] == ["n: 7, kind: this", "body:", "one;", "  two;", AWKWARD.replace("\x1b", "")]
    assert "7 points" in texts


def test_an_explorers_file_waits_for_its_verdict(tmp_path):
    explorer = tk.explore(tk.reduction(1000), block_size=[64, 128])
    explorer.controls["block_size"].value = 64
    explorer.save(tmp_path / "a.svg")
    words = " ".join(texts_in(tmp_path / "a.svg"))
    assert "block size (threads): 64" in words
    assert "✓" in words


def test_a_traces_file_names_the_trace_and_the_selected_kernel(tmp_path):
    explorer = tk.explore_trace(path := tk.data_path("examples", "results.json"))
    explorer.select(1)
    explorer.save(tmp_path / "a.svg")
    words = " ".join(texts_in(tmp_path / "a.svg"))
    assert path.replace(" ", "") in words.replace(" ", "")
    assert f"Selected: 2. {explorer.diagnosis.kernel[1]}" in words


def pixels_of(png):
    """Its compressed rows, whichever chunks they are in."""
    return zlib.decompress(b"".join(part[:-8] for part in png.split(b"IDAT")[1:]).partition(b"IEND")[0])


def test_a_png_is_the_svg_with_every_pixel_kept(tmp_path):
    chart = tk.show(curve(3)[0])
    chart.save(tmp_path / "a.PNG")
    chart.save(tmp_path / "a.svg")
    png = (tmp_path / "a.PNG").read_bytes()
    plain = vl_convert.svg_to_png((tmp_path / "a.svg").read_text(), scale=painter.PIXELS_PER_POINT)
    assert pixels_of(png) == pixels_of(plain)
    assert len(png) < len(plain) / 2
    assert images.png_width_px(png) == int(ElementTree.parse(tmp_path / "a.svg").getroot().get("width"))


def test_what_cannot_be_saved_is_refused_and_writes_nothing(tmp_path):
    chart = tk.LiveChart()
    with pytest.raises(ValueError, match=r"a\.pdf.*\.svg or \.png"):
        chart.save(tmp_path / "a.pdf")
    with pytest.raises(ValueError, match="no chart"):
        chart.save(tmp_path / "a.svg")
    chart.set_data({}, '{"mark": "no such mark"}')
    with pytest.raises(ValueError, match="could not be drawn"):
        chart.save(tmp_path / "a.svg")
    assert not list(tmp_path.iterdir())


def test_a_painter_that_died_costs_one_picture(tmp_path):
    chart = tk.show(curve(3)[0])
    images._process().kill()
    with pytest.raises(ValueError, match="process that draws it ended"):
        chart.save(tmp_path / "a.svg")
    chart.save(tmp_path / "a.svg")
    assert "3 points" in texts_in(tmp_path / "a.svg")
