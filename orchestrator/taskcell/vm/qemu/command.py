"""QEMU's command line."""

from dataclasses import dataclass

from taskcell.core.units import MIB
from taskcell.vm.driver import KERNEL_ARGUMENTS, VmSize

# Raise it when the machine below changes, since a snapshot fits only the machine that it was taken of.
MACHINE_VERSION = 2
# With a thread for each vCPU, one can run a stale translation of code that another has just patched. Linux
# patches itself as it runs, and then panics on a breakpoint that is no longer there.
_EMULATOR = "tcg,thread=single,tb-size=256"
# Without the features that are slow to emulate: five-level paging, and string moves that go byte by byte.
_EMULATED_CPU = "max,la57=off,erms=off,fsrm=off"
_SANDBOX = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"


@dataclass(frozen=True)
class Descriptors:
    """All of the host that QEMU is given."""

    monitor: int
    channel: int
    kernel: int
    initramfs: int
    system: int
    root: int
    scratch: int
    memory: int | None


def arguments(size: VmSize, given: Descriptors, *, kvm: bool, tsc_khz: int | None, clone: bool) -> list[str]:
    options = [
        ("-machine", "microvm,acpi=on,rtc=on,memory-backend=ram"),
        ("-accel", "kvm" if kvm else _EMULATOR),
        ("-cpu", "host" if kvm else _EMULATED_CPU),
        ("-smp", str(size.cpus)),
        ("-m", f"{size.memory // MIB}M"),
        ("-object", _memory(size, given.memory, clone)),
        ("-sandbox", _SANDBOX),
        ("-display", "none"),
        ("-serial", "stdio"),
        ("-kernel", f"/proc/self/fd/{given.kernel}"),
        ("-initrd", f"/proc/self/fd/{given.initramfs}"),
        ("-append", KERNEL_ARGUMENTS if kvm else f"{KERNEL_ARGUMENTS} {_when_emulated(tsc_khz)}"),
        ("-chardev", f"socket,id=monitor,fd={given.monitor}"),
        ("-mon", "chardev=monitor,mode=control"),
        # The guest finds the highest slot first. Slot 0 is no use: QEMU misroutes its interrupt.
        *_disk(4, "system", given.system, writable=False),
        *_disk(3, "root", given.root, writable=False),
        *_disk(2, "scratch", given.scratch, writable=True),
        ("-chardev", f"socket,id=channel,fd={given.channel},server=on,wait=off"),
        ("-device", "virtio-serial-device,max_ports=2,bus=virtio-mmio-bus.1"),
        ("-device", "virtserialport,chardev=channel,name=taskcell"),
        *([("-incoming", "defer")] if clone else []),
    ]
    return ["-nodefaults", "-no-user-config", "-no-reboot", *(word for pair in options for word in pair)]


def _memory(size: VmSize, descriptor: int | None, clone: bool) -> str:
    if descriptor is None:
        return f"memory-backend-ram,id=ram,size={size.memory}"
    share = "off" if clone else "on"
    return f"memory-backend-file,id=ram,size={size.memory},mem-path=/proc/self/fd/{descriptor},share={share}"


def _disk(slot: int, name: str, descriptor: int, *, writable: bool) -> list[tuple[str, str]]:
    # Nothing on a scratch disk outlives its VM, so the guest's flushes need not reach the host's disk.
    access = "discard=unmap,cache.no-flush=on" if writable else "read-only=on"
    return [
        ("-add-fd", f"fd={descriptor},set={slot}"),
        ("-blockdev", f"driver=file,node-name={name},filename=/dev/fdset/{slot},locking=off,{access}"),
        ("-device", f"virtio-blk-device,drive={name},serial={name},werror=report,bus=virtio-mmio-bus.{slot}"),
    ]


def _when_emulated(tsc_khz: int | None) -> str:
    """Mitigations only slow an emulated CPU, and a busy host would fail the kernel's checks of its timers.

    Code is translated for the address that it runs at, so with random ones each process would pay afresh.
    """
    rate = f" tsc_early_khz={tsc_khz}" if tsc_khz else ""
    return f"mitigations=off norandmaps cryptomgr.notests no_timer_check tsc=reliable{rate}"
