from taskcell_api.server.guards.rates import Allowances


def test_a_burst_is_allowed_then_the_rate_and_refusals_cost_nothing():
    now = 0.0
    allowances = Allowances(lambda: now)
    assert [allowances.spend("a", 2) for _ in range(23)] == [0] * 20 + [0.5] * 3
    assert allowances.spend("b", 2) == 0
    now = 1.0
    assert [allowances.spend("a", 2) for _ in range(3)] == [0, 0, 0.5]
    now = 1000.0
    assert sum(not allowances.spend("a", 2) for _ in range(100)) == 20
