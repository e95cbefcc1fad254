"""Result tables with times of a test's own choosing."""

from itertools import product

from toolkit.results.rows import make_row, to_table

SIZES = [10**power for power in range(3, 8)]
GPU = {"device": "A GPU", "backend": "cuda", "timer": "gated events", "cache": "warm", "checked": True}


def made_up(outcome, problem_knobs=("N",), **values):
    """`outcome` takes the knobs, and gives a time in µs, a status, or None for no row."""
    rows = []
    for combination in product(*values.values()):
        knobs = dict(zip(values, combination, strict=True))
        found = outcome(**knobs)
        fields = {"status": found} if isinstance(found, str) else {"status": "ok", "time_us": found}
        fields |= {"workload": "made up", "version_id": "v", "problem_knobs": " ".join(problem_knobs)}
        fields["problem_id"] = repr([knobs[name] for name in problem_knobs])
        if found is not None:
            rows.append(make_row(knobs, GPU | fields))
    return to_table(rows)


def two_regimes():
    """B=1 is best up to N=10,000, and B=2 above."""
    return made_up(lambda N, B: 10 if (N > 10**4) == (B == 2) else 15, N=SIZES, B=[1, 2])
