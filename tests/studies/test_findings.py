"""Scores cover the same cases, findings name their launches, and typed sizes run or are refused."""

import pytest

import toolkit as tk


@pytest.mark.parametrize("reading", ["native", "literal", "equal threads"])
@pytest.mark.parametrize("shapes", [["spmd", "scalar reduction"], list(tk.OPENMP_SHAPES)])
def test_a_rule_of_one_block_scores_worst_though_few_of_its_launches_were_recorded(reading, shapes):
    table = tk.recorded("openmp", "H100")
    table = table[table["shape"].isin(shapes)]
    rules = {"one block": lambda device, **loop: (1, 256)}
    scores = tk.rule_scores(table, rules, reading)
    assert set(scores.cases) == {7 * len(shapes)}
    assert scores.rules.iloc[-1] == "one block"
    assert scores.measured.tolist() == [7 * len(shapes)] * 5 + [len(shapes)]
    words = tk.score_chart(table, rules, reading).data.words
    assert f"with {len(shapes)} of {7 * len(shapes)} measured" in words.iloc[-1]


def test_a_score_is_the_mean_loss_and_a_failed_choice_cannot_improve_it():
    table = tk.recorded("rccl", "H100").query("wave_size == 32 and block_size == 256 and message_kib == 65536")
    times_us = table.pivot(index="channels", columns="UNROLL", values="time_us")
    chosen_us = times_us[4].where(times_us.index <= 80, times_us[2])
    rule = tk.fit_rule(table, by="channels")
    scores = tk.rule_scores(table, {"fitted": rule}).set_index("rules")
    assert scores.loss["current"] == pytest.approx((chosen_us / times_us.min(axis=1) - 1).mean())
    assert scores.loss["fitted"] == pytest.approx(rule.loss)
    broken = table.assign(status=table.status.mask((table.UNROLL == 4) & (table.channels == 20), "wrong"))
    after = tk.rule_scores(broken).set_index("rules").loc["current"]
    assert (after.loss > scores.loss["current"], after.cases, after.measured) == (True, 9, 8)


def test_a_gpu_with_two_native_wave_sizes_is_scored_at_its_usual_one():
    table = tk.recorded("rccl", "H100")
    rdna = table.assign(arch="gfx1100", wave_mode="native")
    assert tk.rule_scores(rdna).equals(tk.rule_scores(table))
    assert len(tk.rccl_heat_map(rdna, 4096).layer[0].data) == 4 * 9


def test_a_rule_for_fewer_cases_is_not_scored_beside_the_others():
    table = tk.recorded("openmp", "H100")
    with pytest.raises(ValueError, match="different numbers of cases"):
        tk.rule_scores(table, {"narrow": tk.fit_rule(table, shape="spmd")})


def test_the_figure_for_one_block_per_cu_is_of_such_a_launch():
    table = tk.recorded("openmp", "H100")
    loop = table.query("shape == 'large reduction' and items == 10**8")
    time_us = loop.query("blocks == 132 and block_size == 512").time_us.item()
    text = tk.conclusion(table).partition("1 block/CU for a large reduction")[2].partition("The handling")[0]
    assert text.count(f"132 x 512 threads (1/CU): {time_us:.1f} µs, {time_us / loop.time_us.min() - 1:.0%} slower") == 2
    assert "native" not in text


@pytest.mark.parametrize(("after_us", "verdict"), [(0.5, "faster"), (20.0, "slower"), (10.1, "too close to tell")])
def test_the_verdict_on_short_loops_follows_the_times(after_us, verdict):
    table = tk.recorded("openmp", "H100").query("shape == 'no-loop' and items == 10**4")
    table = table.assign(time_us=[after_us if size == 32 else 10.0 for size in table.block_size])
    last = tk.conclusion(table).splitlines()[-1]
    assert "changes 1 of 1 launches" in last
    assert f"1 {verdict}" in last


def test_rccls_and_the_hash_tables_findings_follow_their_tables():
    table = tk.recorded("rccl", "H100")
    table = table.assign(time_us=table.UNROLL.map({1: 10.0, 2: 30.0, 4: 15.0, 8: 99.0}))
    expected = "96 channels: unroll 1 is best at 10.0 µs; 2 takes 30.0 µs (+200%), 4 takes 15.0 µs (+50%)"
    assert tk.conclusion(table).count(expected) == 3
    lookups, reads = tk.recorded("hash", "H100"), tk.recorded("random-reads", "H100")
    text = tk.conclusion(lookups.assign(billion_keys_per_s=10.0), reads.assign(billion_keys_per_s=40.0))
    assert text.startswith("Limit: 20,000,000 random reads of 320 MB, 40 billion")
    assert text.count("25% of that") == 6


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: tk.conclusion(tk.recorded("reduction")), "must be a sweep of openmp_sweep or .* its knobs are"),
        (lambda: tk.conclusion(tk.recorded("hash")), "needs reads="),
        (lambda: tk.conclusion(tk.recorded("rccl"), tk.recorded("random-reads")), "and no other"),
        (lambda: tk.conclusion(tk.recorded("rccl").query("UNROLL == 3")), "no rows"),
        (lambda: tk.conclusion("rccl"), "not str"),
        (lambda: tk.rule_scores(tk.recorded("overhead")), "openmp_sweep or rccl_reduce_copy, but"),
        (lambda: tk.rule_scores(tk.recorded("rccl"), reading="literal"), "reading"),
        (lambda: tk.rule_scores(tk.recorded("rccl"), {"mine": max}), "what fit_rule returns"),
    ],
)
def test_a_table_that_has_no_such_answer_is_refused(ask, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ask()


@pytest.mark.parametrize(
    ("make", "knob", "size", "note"),
    [
        (tk.hash_lookups, "table_keys", 20_000_000, "2,000 keys ran, not 20,000,000"),
        (tk.random_reads, "table_keys", 20_000_000, "2,000 keys ran, not 20,000,000"),
        (tk.openmp_loop, "items", 10**6, "16,384 iterations ran, not 1,000,000"),
        (tk.openmp_reduction, "items", 10**6, "16,384 iterations ran, not 1,000,000"),
        (tk.rccl_reduce_copy, "message_kib", 4096, "64 KiB ran, not 4,096"),
    ],
)
def test_a_row_and_its_chart_say_when_a_smaller_problem_ran(make, knob, size, note):
    table = tk.sweep(make(), [{knob: 37}, {knob: size}])
    assert table.status.tolist() == ["ok", "ok"]
    assert [text.partition(":")[0] for text in table.size_note] == ["", note if tk.device().is_small else ""]
    assert (note in " ".join(tk.curve(table, knob).title.subtitle)) == tk.device().is_small


@pytest.mark.parametrize(
    ("make", "knob", "values"),
    [
        (tk.hash_lookups, "table_keys", [0, 2.5, 10**12]),
        (tk.hash_lookups, "load_factor", [0, 1.5]),
        (tk.hash_lookups, "LANES", [0, 3, 8]),
        (tk.openmp_loop, "items", [0, 2.5, 10**12]),
        (tk.openmp_reduction, "items", [-1]),
        (tk.openmp_reduction, "PAYLOAD_BYTES", [0, 12, 10**6]),
        (tk.rccl_reduce_copy, "message_kib", [0, 0.3, 10**12]),
        (tk.rccl_reduce_copy, "UNROLL", [0, 1.5, 10**6]),
        (tk.rccl_reduce_copy, "channels", [0, 10**12]),
    ],
)
def test_a_typed_number_that_cannot_run_is_refused_by_name(make, knob, values):
    for value in values:
        row = tk.measure(make(), **{knob: value})
        assert (row.status, row.reason.startswith(f"{knob} must be")) == ("infeasible", True), row.reason


def test_random_reads_of_no_keys_are_refused():
    with pytest.raises(ValueError, match="table_keys=0"):
        tk.measure(tk.random_reads(), table_keys=0)


@pytest.mark.parametrize(
    ("make", "knobs"),
    [
        (tk.hash_lookups, {"table_keys": 1, "load_factor": 0.95}),
        (tk.hash_lookups, {"table_keys": 1999, "load_factor": 0.05, "queries": "misses"}),
        (tk.openmp_reduction, {"items": 999, "PAYLOAD_BYTES": 256}),
        (tk.rccl_reduce_copy, {"message_kib": 63, "UNROLL": 3, "channels": 7}),
    ],
)
def test_a_typed_number_within_the_limits_gives_the_right_answer(make, knobs):
    assert tk.measure(make(), **knobs).status == "ok"
