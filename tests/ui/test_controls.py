import random
import threading

import altair as alt
import pandas as pd
import pytest
from ipywidgets.widgets.widget import _instances

import toolkit as tk
from toolkit.ui.interactive.typed import parse_number


def bar(n):
    if n < 0:
        raise ValueError(f"n={n} must be 0 or more")
    return alt.Chart(pd.DataFrame({"n": [n]})).mark_bar().encode(x="n:Q"), f"drew {n!r}"


def typed(widget, name, text):
    widget.controls[name].box.value = text
    widget.wait()
    return widget.message.value


def test_any_number_is_read_back_as_it_was_written():
    rng = random.Random(0)
    for _ in range(300):
        whole, real = rng.randrange(-(10 ** rng.randrange(20)), 10 ** rng.randrange(20)), rng.lognormvariate(0, 20)
        assert [parse_number("n", text) for text in (str(whole), f"{whole:,}", f"{whole:_}")] == [whole] * 3
        assert float(parse_number("n", repr(real))) == real
    assert (
        repr([parse_number("n", text, True) for text in ("2E6", "32 x 8", "10x10x2")])
        == "[2000000, (32, 8), (10, 10, 2)]"
    )


@pytest.mark.parametrize("text", ["", "nan", "inf", "1e999", "1,5", "0,500", "0x10", "1+1", "3 x", "9" * 5000])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match=r"is not a number|the limit is 40"):
        parse_number("n", text, takes_shape=True)


def test_a_typed_number_is_drawn_and_becomes_a_stop_on_the_slider():
    widget = tk.live(bar, n=[64, 128])
    control = widget.controls["n"]
    assert "drew 97" in typed(widget, "n", " 97 ")
    assert (control.value, control.index, control.values, control.slider.value) == (97, 1, [64, 97, 128], 1)
    control.slider.value = 2
    assert (control.value, control.box.value) == (128, "128")
    control.value = 100  # at the same index
    widget.wait()
    assert (control.index, widget.chart.datasets["table0"]) == (2, [{"n": 100}])
    assert "drew 1.0" in typed(tk.live(bar, n=[0.5, 0.7]), "n", "1")


@pytest.mark.parametrize(("text", "reason"), [("-1", "must be 0 or more"), ("<b>", "&lt;b&gt;&#x27; is not a number")])
def test_a_refusal_replaces_the_answer(text, reason):
    widget = tk.live(bar, n=[64, 128])
    assert reason in typed(widget, "n", text)
    assert not any(widget.chart.datasets.values())
    assert "drew 64" in typed(widget, "n", "64")


def test_an_answer_that_was_overtaken_is_never_shown():
    entered, release, shown = threading.Event(), threading.Event(), []
    widget = tk.live(lambda n: (n == 2 and (entered.set() or release.wait(60)), bar(n))[1], n=[1, 2, 3])
    widget.chart.observe(lambda _: shown.append(widget.chart.datasets["table0"]), "state")
    widget.controls["n"].value = 2
    entered.wait(60)
    widget.controls["n"].value = 3
    release.set()
    widget.wait()
    assert shown == [[{"n": 3}]]


def test_text_is_edited_and_applied_on_demand():
    widget = tk.live(lambda body: bar(len(body)), body="a\nb")
    editor = widget.controls["body"]
    editor.area.value = "longer"
    widget.wait()
    assert "drew 3" in widget.message.value
    editor.apply_button.click()
    widget.wait()
    assert ("drew 6" in widget.message.value, editor.values) == (True, ["a\nb", "longer"])
    editor.menu.index = 0
    assert editor.area.value == editor.value == "a\nb"


def test_a_menu_takes_only_its_own_words():
    control = tk.live(lambda word: bar(1), word=["a", "b"]).controls["word"]
    with pytest.raises(ValueError, match="not one of a, b"):
        control.value = "c"


def test_closing_frees_every_part():
    tk.LiveChart().close()  # the first chart makes a widget that all share
    before = set(_instances)
    tk.live(lambda **_: bar(1), n=[1, 2], word=["a"], body="a\nb").close()
    assert set(_instances) <= before


def test_the_explorer_runs_a_typed_number_or_refuses_it(saxpy):
    explorer = tk.explore(saxpy(), block_size=[64, 128])
    assert "right answer" in typed(explorer, "block_size", "96")
    assert explorer.history.block_size.tolist()[-1] == 96
    assert "96" in explorer.chart.state["spec"]
    assert "block_size=0" in typed(explorer, "block_size", "0")
    assert explorer.controls["block_size"].values == [64, 96, 128]
    assert "infeasible" in typed(explorer, "block_size", "20000")
