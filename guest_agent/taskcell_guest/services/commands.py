"""Running commands."""

import errno
import os
from contextlib import suppress
from functools import partial

from taskcell_guest.jobs import Job
from taskcell_guest.running import Running
from taskcell_guest.spawn import ACCOUNTS
from taskcell_guest.state import State
from taskcell_guest.stdio import Pty
from taskcell_guest.wire.messages import Attach, Command, Done, Exit, Kill, Resize, Signal
from taskcell_guest.wire.stream import Stream

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_HANG_UP_SECONDS = 5  # for a shell to save its history, or an editor its buffer


async def execute(state: State, command: Command, stream: Stream) -> Exit:
    namesake = state.residents.get(command.resident or "")
    if namesake and namesake.job.code is None:
        raise OSError(errno.EEXIST, f"a resident named {command.resident!r} is running already")
    job = await state.jobs.start(partial(_exec, command), command.user, command.root, command.terminal)
    state.disk.wake()
    running = Running(job, command.timeout, state.clock, state.platform.oom_kills, state.disk)
    if command.resident:
        state.residents[command.resident] = running
    try:
        return await running.attend(stream)
    finally:
        if job.code is None and not command.resident:
            await _abandon(state, job)


async def _abandon(state: State, job: Job) -> None:
    if isinstance(job.stdio, Pty):
        job.stdio.close()
        with suppress(TimeoutError):
            async with state.clock.timeout(_HANG_UP_SECONDS):
                await job.wait()
    if job.code is None:
        job.kill()


async def attach(state: State, call: Attach, stream: Stream) -> Exit:
    """A resident that has ended meanwhile still gives its last output and its exit."""
    if call.resident not in state.residents:
        raise OSError(errno.ESRCH, f"there is no resident named {call.resident!r}")
    return await state.residents[call.resident].attend(stream)


async def signal(state: State, call: Signal, _: Stream) -> Done:
    if job := state.jobs.live.get(call.job):
        job.signal(call.number)
    return Done()


async def resize(state: State, call: Resize, _: Stream) -> Done:
    if job := state.jobs.live.get(call.job):
        if not isinstance(job.stdio, Pty):
            raise OSError(errno.ENOTTY, "the command has no terminal")
        job.stdio.resize(call.rows, call.columns)
    return Done()


async def kill(state: State, call: Kill, _: Stream) -> Done:
    jobs = [job for job in state.jobs.live.values() if call.job in (None, job.number)]
    for job in jobs:
        job.kill()
    for job in jobs:
        await job.wait_gone()
    return Done()


def _exec(command: Command) -> None:
    env = {"HOME": ACCOUNTS[command.user].home, "USER": command.user, "PATH": _PATH, **command.env}
    if command.terminal:
        env.setdefault("TERM", command.terminal.term)
    subject = f"enter {command.cwd}"
    try:
        os.chdir(command.cwd)
        subject = f"run {command.argv[0]}"
        os.execvpe(command.argv[0], list(command.argv), env)
    except (OSError, ValueError, IndexError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        os.write(2, f"taskcell: cannot {subject}: {why}\n".encode(errors="replace"))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)
