from tests.soak import soak


def test_a_short_soak(backend_env):
    backend_env("bubblewrap")
    events = soak(clients=4, calls=300, abandoned=10, kills=9)["events"]
    assert all(events[f"{kind} kills"] for kind in ("daemon", "sandbox", "server"))
