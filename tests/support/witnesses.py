"""Running a script under the witness, and reading what it logged."""

from taskcell.core.events.witness import FilesChanged, Gap, ProcessesStarted
from taskcell.run.guests.witness import Quota, witnessing
from taskcell.vm.guest import Command
from tests.support.journals import MemoryJournal


class WitnessJournal(MemoryJournal):
    @property
    def files(self):
        changes = (file for event in self.of(FilesChanged) for file in event.files)
        return [" ".join(filter(None, (file.change, file.path, file.to))) for file in changes]

    @property
    def processes(self):
        return [process for event in self.of(ProcessesStarted) for process in event.processes]

    @property
    def gaps(self):
        return [(gap.subject, gap.cause, gap.count) for gap in self.of(Gap)]


async def witnessed(guest, script, **options):
    journal = WitnessJournal()
    async with witnessing(guest, journal, "vm-1", Quota()):
        done = await guest.run(Command(["sh", "-ec", script], **options))
    assert done.exit.code == 0, done
    return journal
