from tests.support.doors import fast_running

__all__ = ["fast_running"]
