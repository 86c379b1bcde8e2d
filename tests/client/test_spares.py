from dataclasses import dataclass

from taskcell_api import spares as module
from taskcell_api.spares import Spares


@dataclass(eq=False)
class Socket:
    quiet: bool = True
    dropped: bool = False

    def is_quiet(self):
        return self.quiet

    def drop(self):
        self.dropped = True


def test_a_spare_goes_to_one_taker_of_its_own_path():
    spares, socket = Spares(), Socket()
    spares.keep("/a", socket)
    assert [spares.take(path) for path in ("/b", "/a", "/a")] == [None, socket, None]
    assert not socket.dropped


def test_a_spare_that_is_stale_or_has_heard_something_is_dropped(monkeypatch):
    spares, noisy, old = Spares(), Socket(quiet=False), Socket()
    spares.keep("/a", noisy)
    assert spares.take("/a") is None
    spares.keep("/a", old)
    monkeypatch.setattr(module, "_KEPT", -1)
    assert spares.take("/a") is None
    assert noisy.dropped
    assert old.dropped


def test_only_so_many_are_kept_and_closing_drops_the_rest(monkeypatch):
    monkeypatch.setattr(module, "_MOST", 2)
    spares, sockets = Spares(), [Socket() for _ in range(3)]
    for socket in sockets:
        spares.keep("/a", socket)
    assert [socket.dropped for socket in sockets] == [True, False, False]
    spares.close()
    assert all(socket.dropped for socket in sockets)
