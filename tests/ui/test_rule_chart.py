import pandas as pd
import pytest

import toolkit as tk
from tests.made_up import SIZES, made_up, two_regimes


def drawn(chart):
    return pytest.importorskip("vl_convert").vegalite_to_svg(chart.to_dict())


def lines(chart):
    data = chart.layer[0].data if isinstance(chart.layer[0].data, pd.DataFrame) else chart.data
    return data.groupby("rules").loss.apply(list).to_dict()


def test_it_shows_each_sizes_loss_the_threshold_and_the_settings():
    chart = tk.rule_chart(tk.fit_rule(two_regimes()))
    assert lines(chart) == {"fitted rule": [0] * 5, "best single setting": [0.5, 0.5, 0, 0, 0]}
    for words in ("Measured on A GPU", ">N &lt;= 32,000<", "N &lt;= 32,000: B=1", "otherwise: B=2"):
        assert words in drawn(chart)


def test_other_rules_are_drawn_on_the_same_problems():
    table = tk.recorded("openmp")
    rule, runtime = tk.fit_rule(table), tk.openmp_losses(table)
    chart = tk.rule_chart(rule, beside=runtime.query("reading == 'native'"), shape="spmd")
    assert (
        lines(chart)["llvm"]
        == runtime.query("reading == 'native' and shape == 'spmd' and rules == 'llvm'").loss.tolist()
    )
    assert lines(chart)["fitted rule"] == rule.losses.query("shape == 'spmd'").loss.tolist()
    assert "for shape='large reduction'" in drawn(tk.rule_chart(rule))
    with pytest.raises(ValueError, match="several rows for one of its rules"):
        tk.rule_chart(rule, beside=runtime)
    with pytest.raises(ValueError, match="lacks rules and loss"):
        tk.rule_chart(rule, beside=table)


def test_a_category_can_run_along_the_bottom_and_stays_text():
    def time_us(N, kind, B):
        return 10 + 10 * ((kind == "<b>") == B)

    rule = tk.fit_rule(made_up(time_us, ["N", "kind"], N=SIZES, kind=["<b>", "plain"], B=[0, 1]))
    assert "kind == '&lt;b&gt;': B=0" in drawn(tk.rule_chart(rule, "kind"))
    with pytest.raises(ValueError, match="not one of 'N', 'kind'"):
        tk.rule_chart(rule, "B")
