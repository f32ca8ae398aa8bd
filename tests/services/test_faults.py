import faults
from streams import baseline


def test_nothing_is_lost_or_done_twice_through_one_fault_of_each_kind(servers):
    count = max(map(faults.ROUND.index, faults.ROUND)) + 1
    counts, checks, _ = faults.run(*servers, baseline(), count, memory="60MB", lease_seconds=3)
    assert all(checks.values()), checks
    assert counts["labelled"] > counts["asked"] > counts["bad"] > 0
