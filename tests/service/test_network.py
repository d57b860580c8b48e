"""Links as hospitals have them."""

import time

from kinscore_wire.link import tls
from tests.federation import COORDINATOR


def test_agents_reach_the_coordinator_through_an_http_connect_proxy(federation):
    fed = federation(["a", "b"], link={"proxy": True}).start()
    assert fed.run().state == "done"
    assert fed.relays["a"].requests[0].startswith(f"CONNECT {fed.address} ")


FIREWALL_SECONDS, SPEED = 60, 6


def _speed_up():
    tls.HEARTBEAT_SECONDS /= SPEED
    for options in (tls._COMMON, tls.SERVER_OPTIONS):
        options[:] = [(name, value // SPEED if name.endswith("_ms") else value) for name, value in options]


def test_an_idle_link_outlasts_a_firewall_and_a_dead_one_is_replaced(federation):
    fed = federation(["a", "b"], link={"idle_seconds": FIREWALL_SECONDS / SPEED})
    fed.start(tamper=dict.fromkeys(fed.folders, _speed_up)).relays["b"].black_hole()
    time.sleep(1.1 * FIREWALL_SECONDS / SPEED)
    assert fed.run().state == "done"
    assert fed.relays["a"].connections == 1
    assert fed.relays["b"].connections > 1
    assert "too_many_pings" not in repr([fed.log(name) for name in ("a", "b", COORDINATOR)])
