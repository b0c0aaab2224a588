import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regem import Schedule


@settings(derandomize=True, deadline=None, max_examples=40)
@given(initial=st.floats(0, 10), kappa=st.floats(0.01, 0.99), delta=st.floats(0, 10), steps=st.integers(1, 30))
def test_the_recurrence_has_its_closed_form(initial, kappa, delta, steps):
    schedule, strength = Schedule(initial, kappa, delta), initial
    for _ in range(steps):
        strength = schedule.step(strength)
    assert strength == pytest.approx(kappa**steps * initial + delta * (1 - kappa**steps) / (1 - kappa))
    assert schedule.step(schedule.limit) == pytest.approx(schedule.limit)


def test_toward_ends_at_its_limit_and_by_default_starts_there():
    assert Schedule.toward(2.0, initial=8.0, kappa=0.75) == Schedule(8.0, 0.75, 0.5)
    assert Schedule.toward(2.0).initial == Schedule.toward(2.0).limit == 2.0


@pytest.mark.parametrize(
    ("name", "value"),
    [("kappa", value) for value in (0, 1, -0.5, 1.5, math.nan)]
    + [(name, value) for name in ("initial", "delta") for value in (-1e-9, math.inf, math.nan)],
)
def test_a_bad_setting_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        Schedule(**{"initial": 1.0, "kappa": 0.5, "delta": 0.1, name: value})
