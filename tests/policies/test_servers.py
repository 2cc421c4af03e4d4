"""What both clients do with several servers, and with bad ones."""

import contextlib
import threading
from pathlib import Path

import msgpack
import numpy as np
import pytest
from policies import mocks
from policies.mocks import DROP, PARTS, PATIENCE, SILENCE, ask_once, in_turn, observations

import libero_mjx as lm
from libero_mjx.policies.servers import addresses_of

OPENPI = lm.OpenPiPolicy, mocks.openpi_server, mocks.openpi_echo
GROOT = lm.Gr00tPolicy, mocks.groot_server, mocks.groot_echo
both = pytest.mark.parametrize(
    ("client", "serve", "echo"), [OPENPI, GROOT], ids=["openpi", "groot"]
)


def groot_reply(column):
    return [{f"action.{part}": column for part in PARTS}, {}]


def assert_echoed(chunks):
    assert [chunk[0, 0] for chunk in chunks] == list(range(len(chunks))), chunks


BAD_REPLIES = [
    (OPENPI, SILENCE, "no reply within 0.3 s"),
    (OPENPI, DROP, "no close frame"),
    (OPENPI, "Traceback:\n" + "  a frame\n" * 99 + "KeyError: 'state'", "KeyError: 'state'"),
    (OPENPI, b"\xc1", "not msgpack"),
    (OPENPI, [1, 2], "no array of actions"),
    (OPENPI, {"actions": np.full((10, 7), "a")}, "no array of actions"),
    (OPENPI, {"actions": np.zeros((10, 32))}, "(10, 32), not (H, 7)"),
    (OPENPI, {"actions": np.zeros(7)}, "(7,), not (H, 7)"),
    (OPENPI, {"actions": np.zeros((4, 7))}, "4 actions, and 5 are needed"),
    (GROOT, SILENCE, "no reply within 0.3 s"),
    (GROOT, b"ERROR", "reports an error"),
    (GROOT, b"\x92\x01", "not msgpack"),
    (GROOT, {"error": "Unauthorized"}, "Unauthorized"),
    (GROOT, None, "not a list of actions"),
    (GROOT, [{"x": np.zeros((1, 8, 1))}, {}], "--use-sim-policy-wrapper"),
    (GROOT, groot_reply(np.zeros((2, 8, 1))), "(2, 8, 1), not (1, H, 1)"),
]


@pytest.mark.parametrize(("kind", "bad", "cause"), BAD_REPLIES, ids=[x[2] for x in BAD_REPLIES])
def test_a_bad_reply_is_tried_again_and_then_named(kind, bad, cause):
    client, serve, _ = kind
    with serve(lambda _: bad) as server:
        policy = client(server.address, retries=1, timeout=0.3 if bad is SILENCE else PATIENCE)
        (problem,) = ask_once(policy, observations(1))
    assert cause in problem
    assert server.address in problem
    # On a busy machine, a short timeout can pass before the request is out.
    assert len(server.requests) == 2 or (bad is SILENCE and len(server.requests) < 2)


@both
def test_a_retry_that_succeeds_leaves_no_trace(client, serve, echo):
    with serve(in_turn(b"?!", DROP if serve is mocks.openpi_server else b"", then=echo)) as server:
        assert_echoed(ask_once(client(server.address, retries=2), observations(3)))


@both
def test_a_late_reply_is_not_taken_for_the_next_one(client, serve, echo):
    has_timed_out = threading.Event()
    with (
        serve(lambda request: has_timed_out.wait(PATIENCE) and echo(request)) as server,
        client(server.address, timeout=2, retries=0).connect() as ask,
    ):
        stale = observations(1) | {"eef_pos": np.full((1, 3), 9.0)}
        assert "no reply" in ask(stale, 5)()[0]
        has_timed_out.set()
        assert_echoed(ask(observations(4), 5)())


@both
def test_a_server_that_keeps_failing_stops_the_run(client, serve, echo):
    with serve(lambda _: b"ERROR") as server, client(server.address, retries=0).connect() as ask:
        with pytest.raises(lm.LiberoError, match=f"3 requests in a row.*{server.address}"):
            for _ in range(4):
                ask(observations(20), 5)()
        assert len(server.requests) <= 4


@both
def test_failures_between_good_replies_do_not_stop_the_run(client, serve, echo):
    with serve() as server, client(server.address, retries=0).connect() as ask:
        for _ in range(4):
            server.answer = in_turn(b"ERROR", then=echo)
            assert isinstance(ask(observations(1), 5)()[0], str)
            assert_echoed(ask(observations(1), 5)())


@both
def test_servers_work_on_a_batch_at_the_same_time(client, serve, echo):
    has_work = [threading.Event() for _ in range(3)]

    def once_all_have_work(own):
        def answer(request):
            own.set()
            return all(event.wait(PATIENCE) for event in has_work) and echo(request)

        return answer

    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(serve(once_all_have_work(own))) for own in has_work]
        policy = client([server.address for server in servers], retries=0, timeout=PATIENCE)
        assert_echoed(ask_once(policy, observations(7)))
        assert_echoed(ask_once(policy, observations(1)))


@both
def test_a_broken_server_is_dropped_and_costs_no_answer(client, serve, echo, caplog):
    with serve(lambda _: b"ERROR") as broken, serve() as sound:
        with client([broken.address, sound.address], retries=1).connect() as ask:
            for _ in range(10):
                assert_echoed(ask(observations(4), 5)())
        assert len(broken.requests) <= 4
    assert f"{broken.address}: " in caplog.text


@pytest.mark.parametrize("client", [lm.OpenPiPolicy, lm.Gr00tPolicy])
@pytest.mark.parametrize("is_listening", [False, True])
def test_a_port_without_a_server_gives_a_problem_that_names_it(client, is_listening):
    with mocks.dead_port(is_listening) as address:
        (problem,) = ask_once(client(address, timeout=0.2, retries=1), observations(1))
    assert "Attempt 2, the last" in problem
    assert address in problem


@both
def test_leaving_does_not_wait_for_a_reply(client, serve, echo):
    has_arrived = threading.Event()
    with serve(lambda _: has_arrived.set() or SILENCE) as server:

        def ask_and_leave():
            with client(server.address, timeout=10 * PATIENCE).connect() as ask:
                ask(observations(4), 5)
                has_arrived.wait(PATIENCE)

        (user := threading.Thread(target=ask_and_leave, daemon=True)).start()
        user.join(PATIENCE)
    assert (has_arrived.is_set(), user.is_alive()) == (True, False)


class Touch:
    """Unpickling this makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("encoding", mocks.GROOT_CODECS)
@pytest.mark.parametrize("kind", [OPENPI, GROOT], ids=["openpi", "groot"])
def test_a_reply_is_never_unpickled(kind, encoding, tmp_path):
    client, serve, _ = kind
    objects = np.array([Touch(tmp_path / "unpickled")])
    frame = msgpack.packb([{"actions": objects}, {}], default=mocks.GROOT_CODECS[encoding][0])
    assert b"touch" in frame
    with serve(lambda _: frame) as server:
        (problem,) = ask_once(client(server.address, retries=0), observations(1))
    assert "pickle" in problem
    assert not (tmp_path / "unpickled").exists()


def test_an_address_gets_its_scheme_and_port():
    given = ["a", " a:1", "[::1]", "ws://a:2/path", "wss://a"]
    expected = ["ws://a:8000", "ws://a:1", "ws://[::1]:8000", "ws://a:2/path", "wss://a"]
    assert addresses_of(given, ("ws", "wss"), 8000) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"servers": text}, "host:port") for text in ("", "a:b", "a:1,b:2", "http://a", 8000)),
        ({"servers": []}, "at least one"),
        *(({"timeout": seconds}, "timeout") for seconds in (0, np.nan, None)),
        ({"retries": -1}, "retries"),
    ],
)
@pytest.mark.parametrize("client", [lm.OpenPiPolicy, lm.Gr00tPolicy])
def test_bad_settings_are_refused(client, settings, message):
    with pytest.raises(lm.LiberoError, match=message):
        client(**settings)
