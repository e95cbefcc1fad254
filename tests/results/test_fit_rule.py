"""Rules fitted to made-up tables whose right answer is known, to real sweeps, and to the recordings."""

from itertools import combinations, pairwise, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit as tk
from tests.made_up import SIZES, made_up, two_regimes
from toolkit.results.fitting.partition import cost_of, fewest_boxes


def picks(rule, knob="B", sizes=SIZES, **others):
    return [rule(N=n, **others)[knob] for n in sizes]


def test_one_threshold_falls_between_the_sizes_and_the_ends_go_on():
    rule = tk.fit_rule(two_regimes())
    assert [branch.at_most for branch in rule.branches] == [{"N": 32_000}, {}]
    assert picks(rule, sizes=[0, 32_000, np.int64(32_001), 5e4, 10**30]) == [1, 1, 2, 2, 2]
    assert rule(N=50_000) == {"N": 50_000, "B": 2}
    assert (rule.loss, rule.single, rule.single_loss) == (0, {"B": 2}, pytest.approx(0.2))
    assert "if N <= 32,000:  B=1\nelse:            B=2" in repr(rule)
    assert "The best single setting loses 20.0%: B=2" in repr(rule)


def test_the_timers_steps_buy_no_branch_and_a_real_gain_does():
    def stepping(step_us):
        return made_up(lambda N, B: 1.3 + step_us * ((SIZES.index(N) + B) % 2), N=SIZES, B=[1, 2])

    rule = tk.fit_rule(stepping(0.22), tolerance=0)
    assert (len(rule.branches), rule.losses.loss_beyond_noise.max()) == (1, 0)
    assert rule.loss == rule.single_loss == pytest.approx(0.22 / 1.3 * 2 / 5)
    assert len(tk.fit_rule(stepping(0.44), max_branches=9).branches) == 5


def test_near_is_never_looser_than_a_tie_and_an_erratic_setting_gains_nothing():
    table = two_regimes()
    is_winner = table.time_us == 10
    assert len(tk.fit_rule(table.assign(noise=0.3)).branches) == 1
    assert len(tk.fit_rule(table.assign(noise=0.3 * is_winner)).branches) == 2
    assert len(tk.fit_rule(table.assign(noise=0.9 * ~is_winner)).branches) == 2


def test_of_settings_that_tie_it_takes_the_one_that_holds_up_towards_the_next_size():
    times = {1000: [1.3, 1.32, 3], 10**6: [900, 40, 30]}
    rule = tk.fit_rule(made_up(lambda N, B: times[N][B], N=times, B=range(3)))
    assert picks(rule, sizes=times) == [1, 2]


def test_tolerance_and_max_branches_trade_loss_for_brevity():
    table = made_up(lambda N, B: 100 + 5 * abs(SIZES.index(N) - B), N=SIZES, B=range(5))
    counts = [len(tk.fit_rule(table, tolerance=each, max_branches=8).branches) for each in (0.02, 0.05, 0.1)]
    assert counts == [5, 2, 1]
    assert "on 1 of the problems it is more than 2% from the best" in repr(tk.fit_rule(table))


@pytest.mark.parametrize("status", ["wrong", "infeasible", "crashed", "timeout", "compile_error"])
def test_a_setting_gets_no_part_of_the_gap_in_which_it_starts_to_fail(status):
    def fast_while(works):
        return tk.fit_rule(made_up(lambda N, B: 50 if B == 2 else 10 if works(N) else status, N=SIZES, B=[1, 2]))

    assert picks(fast_while(lambda n: n <= 10**4), sizes=[10**4, 10**4 + 1]) == [1, 2]
    assert picks(fast_while(lambda n: n >= 10**5), sizes=[10**5 - 1, 10**5]) == [2, 1]
    assert picks(fast_while(lambda n: n != 10**5), sizes=[10**4, 10**4 + 1, 10**6 - 1, 10**6]) == [1, 2, 2, 1]


def test_one_failure_outweighs_a_good_repeat_and_a_disturbed_row_is_no_failure():
    table = two_regimes()
    again = table.query("N == 1000 and B == 1")
    assert picks(tk.fit_rule(pd.concat([table, again.assign(status="wrong")]))) == [2, 1, 2, 2, 2]
    assert picks(tk.fit_rule(pd.concat([table, again.assign(status="disturbed")]))) == [1, 1, 2, 2, 2]


def test_failures_that_no_rule_can_avoid_are_refused():
    table = made_up(lambda N, B: 10 if (N > 10**4) == (B == 2) else "wrong", N=SIZES, B=[1, 2])
    rule = tk.fit_rule(table)
    assert (rule.single, rule.single_loss) == (None, None)
    assert "between N=10000 and 100000, each side's setting failed" in repr(rule)
    with pytest.raises(ValueError, match="avoids every failure, such as that of B=2 at N=1000: raise max_branches"):
        tk.fit_rule(table, max_branches=1)
    with pytest.raises(ValueError, match=r"no setting works at N=1000 \(wrong"):
        tk.fit_rule(table.query("N > 1000 or B == 2"))


def test_what_was_not_measured_is_no_advantage():
    table = made_up(lambda N, B: 50 if B == 2 else 10 if N != 10**5 else None, N=SIZES, B=[1, 2])
    assert picks(tk.fit_rule(table)) == [1, 1, 2, 1, 1]
    cramped = tk.fit_rule(table, max_branches=1)
    assert (picks(cramped), cramped.single, cramped.untried()) == ([2] * 5, {"B": 2}, [{"N": 10**5, "B": 1}])

    forced = tk.fit_rule(made_up(lambda N, B: 10 if N == B else None, N=SIZES, B=SIZES))
    assert forced.losses.status.value_counts().to_dict() == {"ok": 4, "not measured": 1}
    assert forced.loss == pytest.approx(1 / 5)
    assert "not measured on 1 of the problems" in repr(forced)


def test_a_category_gets_its_own_thresholds_only_if_it_matters():
    def time_us(N, dtype, colour, B):
        return 10 if ({"float": 10**4, "double": 10**3}[dtype] < N) == (B == 2) else 20

    table = made_up(time_us, ["N", "dtype", "colour"], N=SIZES, dtype=["float", "double"], colour=[*"rg"], B=[1, 2])
    rule = tk.fit_rule(table)
    assert [list(branch.equal) for branch in rule.branches] == [["dtype"]] * 4
    assert picks(rule, dtype="double", colour="r") == [1, 2, 2, 2, 2]
    assert tk.fit_rule(table, dtype="float", colour="r")(N=5) == {"dtype": "float", "colour": "r", "N": 5, "B": 1}
    with pytest.raises(ValueError, match="not fitted on dtype='half', but on 'float', 'double'"):
        rule(N=5, dtype="half", colour="r")


def test_two_sizes_are_cut_even_where_no_first_cut_gains():
    table = made_up(lambda M, N, B: 10 + 10 * ((M > 10**3) ^ (N > 10**5) ^ B), ["M", "N"], M=SIZES, N=SIZES, B=[0, 1])
    rule = tk.fit_rule(table)
    assert (len(rule.branches), rule.loss) == (4, 0)


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_along_one_axis_no_other_partition_is_better(seed, most):
    costs = np.random.default_rng(seed).integers(0, 4, (7, 3)).astype(float)
    every = ([0, *cuts, 7] for count in range(most) for cuts in combinations(range(1, 7), count))
    best = min((sum(costs[a:b].sum(0).min() for a, b in pairwise(ends)), len(ends) - 1) for ends in every)
    boxes = fewest_boxes(costs, np.arange(7)[:, None], most)
    assert (cost_of(boxes), len(boxes)) == best


@given(st.integers(0, 10**6))
def test_on_any_table_the_rule_avoids_failures_and_its_loss_is_that_of_its_picks(seed):
    rng = np.random.default_rng(seed)

    def outcome(M, N, kind, B):
        return rng.uniform(5, 20) if B == 0 or rng.random() < 0.6 else rng.choice(["wrong", "disturbed", None])

    table = made_up(outcome, ["M", "N", "kind"], M=[0.5, 0.75], N=[-4, 0, 1, 90], kind=["a", None], B=range(4))
    rule = tk.fit_rule(table.sample(frac=1, random_state=seed))
    losses = []
    for m, n, kind in product([0.5, 0.75], [-4, 0, 1, 90], ["a", None]):
        rows = table[(m == table.M) & (n == table.N) & (table.kind.isna() == (kind is None))].set_index("B")
        pick = rows.loc[rule(M=m, N=n, kind=kind)["B"]]
        assert pick.status == "ok"
        losses.append(pick.time_us / rows.time_us.min() - 1)
    assert rule.loss == pytest.approx(np.mean(losses))


def test_it_ranks_as_best_does():
    table = two_regimes().assign(joules=lambda rows: 1 / rows.time_us, gb_per_s=lambda rows: 1 / rows.time_us)
    assert picks(tk.fit_rule(table, objective="joules")) == picks(tk.fit_rule(table, goal="max")) == [2, 2, 1, 1, 1]
    assert picks(tk.fit_rule(table, objective="gb_per_s")) == [1, 1, 2, 2, 2]
    emulated = table.assign(backend="emulator", device="CPU", time_us=table.B * 0.01)
    assert picks(tk.fit_rule(pd.concat([table, emulated]))) == [1, 1, 2, 2, 2]
    assert "Emulated on the CPU" in repr(tk.fit_rule(emulated))
    with pytest.raises(ValueError, match="emulated"):
        tk.advice(tk.fit_rule(emulated))
    with pytest.raises(ValueError, match="disagree with each other"):
        tk.fit_rule(table.assign(reference=table.B.astype(str)))


@pytest.mark.parametrize("column", ["version_id", "problem_id", "cache", "device"])
def test_rows_that_do_not_compete_need_one_chosen(column):
    old = two_regimes()
    both = pd.concat([old, old.assign(**{column: "new", "B": 3 - old.B})])
    with pytest.raises(ValueError, match=f"{column}='new'"):
        tk.fit_rule(both)
    assert picks(tk.fit_rule(both, **{column: "new"})) == [2, 2, 1, 1, 1]


def test_a_rule_may_ask_which_device():
    one = two_regimes()
    rule = tk.fit_rule(pd.concat([one, one.assign(device="other", B=3 - one.B)]), by=["N", "device"])
    assert rule(N=5, device="other") == {"N": 5, "B": 2}


def test_kernels_for_one_problem_compete_and_those_for_two_are_a_category():
    small = made_up(lambda N, TILE: N / 100 + TILE, N=SIZES, TILE=[4, 8]).assign(workload="small")
    large = made_up(lambda N, B: 500 + B, N=SIZES, B=[1, 2]).assign(workload="large")
    rule = tk.fit_rule(pd.concat([small, large]))
    assert repr([rule(N=5), rule(N=10**9)]) == repr(
        [{"N": 5, "workload": "small", "TILE": 4}, {"N": 10**9, "workload": "large", "B": 1}]
    )
    assert rule.score(large).status.tolist() == ["not measured"] * 2 + ["ok"] * 3
    apart = tk.fit_rule(pd.concat([small, large.assign(problem_id="another")]))
    assert apart(N=5, workload="large") == {"N": 5, "B": 1}


def test_unrelated_jobs_in_one_table_share_no_thresholds():
    table = two_regimes()
    is_small = table.N <= 10**4
    halves = [table[is_small].assign(workload="one", version_id="1"), table[~is_small].assign(workload="other")]
    assert list(tk.fit_rule(pd.concat(halves)).inputs) == ["N", "workload"]
    titled_by_size = table.assign(workload=table.N.astype(str))
    assert picks(tk.fit_rule(titled_by_size)) == [1, 1, 2, 2, 2]
    with pytest.raises(ValueError, match=r"unrelated workloads.*workload='made up'"):
        tk.fit_rule(pd.concat([table, tk.recorded("rccl")]))


def test_scoring_on_other_sizes_counts_failures_and_gaps_against_it():
    outcomes = {(5, 1): 30, (6, 1): "wrong", (7, 1): None}
    other = made_up(lambda N, B: outcomes.get((N, B), 20), N=[5, 6, 7, 10**9], B=[2, 1])
    scores = tk.fit_rule(two_regimes()).score(other)
    assert scores.status.tolist() == ["ok", "wrong", "not measured", "ok"]
    assert scores.loss.tolist() == [0.5, np.inf, 1, 0]


def test_the_losses_are_those_of_the_openmp_study_and_a_covering_count_carries_over():
    table = tk.recorded("openmp")
    rule = tk.fit_rule(table)
    both = rule.losses.merge(tk.openmp_losses(table), on=["shape", "items"])
    assert (both.best == both.best_us).all()
    assert rule(shape="no-loop", items=12345)["blocks"] is None
    assert rule.score(table).loss.mean() == rule.loss


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda table: tk.fit_rule(table.iloc[0]), TypeError, "needs a table"),
        (lambda table: tk.fit_rule(table[:0]), ValueError, "no rows"),
        (lambda table: tk.fit_rule(table[["N", "B", "time_us"]]), ValueError, "lacks status"),
        (lambda table: tk.fit_rule(table, N=1000), ValueError, "two or more problems"),
        (lambda table: tk.fit_rule(table, by="n"), ValueError, "Did you mean N"),
        (lambda table: tk.fit_rule(table, max_branch=2), ValueError, "no column max_branch"),
        (lambda table: tk.fit_rule(table, max_branches=0), ValueError, "at least 1"),
        (lambda table: tk.fit_rule(table, max_branches=33), ValueError, "more than 32"),
        (lambda table: tk.fit_rule(table, tolerance=3), ValueError, "0.02 for 2%"),
        (lambda table: tk.fit_rule(table, objective="time"), ValueError, "Did you mean time"),
        (lambda table: tk.fit_rule(table, objective="samples"), ValueError, "which is 0 at N=1000"),
        (lambda table: tk.fit_rule(table, objective="occupancy"), ValueError, "no value to rank by"),
        (lambda table: tk.fit_rule(table)(), TypeError, r"needs N, as in rule\(N="),
        (lambda table: tk.fit_rule(table)(n=5), TypeError, "Did you mean N"),
        (lambda table: tk.fit_rule(table)(N="5"), TypeError, "finite number"),
        (lambda table: tk.fit_rule(table)(N=np.nan), TypeError, "finite number"),
        (lambda table: tk.advice(tk.fit_rule(table), "env"), ValueError, "only form"),
        (lambda table: tk.advice(tk.fit_rule(table), N=5), TypeError, "give those to fit_rule"),
    ],
)
def test_bad_input_is_refused(call, error, words):
    with pytest.raises(error, match=words):
        call(two_regimes())


def test_a_kernel_that_needs_its_grid_to_cover_is_right_between_and_beyond_the_sizes():
    source = "__global__ void k(int* y, int n) { int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) y[i] = 1; }"
    args = {"y": lambda c: tk.Scratch(c.n, np.int32), "n": 0}
    job = tk.Workload(source, "k", args, size=lambda c: c.n, expect={"y": 1}, knobs={"n": tk.Knob([1], macro=False)})
    table = tk.sweep(job, n=[10, 100, 1000], blocks=[None, 2], block_size=64)
    rule = tk.fit_rule(table.assign(favour=np.where(table.blocks == 2, 1.0, 2.0), noise=0.0), objective="favour")
    assert rule(n=20)["blocks"] == 2
    assert {tk.measure(job, **rule(n=n)).status for n in (1, 100, 129, 999, 5000)} == {"ok"}


def test_a_store_of_workloads_of_several_sizes_gives_a_rule_on_their_size(saxpy, tmp_path):
    tables = [tk.sweep(saxpy(n), block_size=[64, 2048], blocks_per_cu=[1, None], store=tmp_path / "s") for n in (9, 99)]
    rule = tk.fit_rule(tk.load(tmp_path / "s"))
    assert rule.inputs == {"size": [9, 99]}
    assert tk.measure(saxpy(50), **rule(size=50)).block_size == 64
    named = pd.concat(table.assign(rows=rows) for table, rows in zip(tables, (3, 33), strict=True))
    assert tk.fit_rule(named, by="rows").loss == rule.loss


def test_a_programs_search_is_completed_by_what_is_untried():
    script = "echo score $((1000 - (T - N) * (T - N)))"
    knobs = {"N": tk.Knob([2, 10, 18], macro=False), "T": range(20)}
    program = tk.Program(["sh", "-c", script], figure=r"score (\d+)", goal="max", repeats=1, knobs=knobs)
    table = tk.tune(program, budget=21)
    rule = tk.fit_rule(table, tolerance=0)
    assert rule.losses.best.tolist() == [tk.best(table, N=n).figure for n in rule.losses.N]
    assert rule.losses.loss_beyond_noise.max() == 0
    assert tk.fit_rule(pd.concat([table, tk.sweep(program, rule.untried())])).untried() == []


def test_a_function_has_no_launch_and_still_gets_a_rule():
    job = tk.Function(
        lambda c: np.sort(c.x, kind=c.kind),
        args={"x": lambda c: np.arange(c.n, 0, -1.0)},
        expect={"return": lambda c: np.arange(1.0, c.n + 1)},
        knobs={"n": tk.Knob([10, 1000], macro=False), "kind": ["stable", "heapsort"]},
    )
    rule = tk.fit_rule(tk.sweep(job))
    assert list(rule(n=77)) == ["n", "kind"]
    assert tk.measure(job, **rule(n=77)).status == "ok"
