"""The `[dram]` section: a device from `devices/`, changes to its datasheet, and the controller."""

import functools
import tomllib
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import pydantic

from simulator.errors import unknown_name
from simulator.settings.groups import Settings, setting
from simulator.settings.units import Bytes, Duration

DEVICES = Path(__file__).with_name("devices")
ADDRESS_FIELDS = ("row", "rank", "bank", "group", "column", "channel")
MOST_BANKS = 64  # in a channel: the scheduler keeps one bit for each
STANDARD_ONLY = ["page_policy", "scheduler", "row_hit_cap", "idle_drain", "bank_queue", "CWL"]
STANDARD_ONLY += ["tRTP", "tWR", "tWTR_S", "tWTR_L", "tCCD_S", "tRRD_S", "tRRD_L", "tFAW", "tRTRS"]


class Device(NamedTuple):
    """A datasheet with every value filled in. `Datasheet` says what each one means."""

    tCK: int
    ranks: int
    bank_groups: int
    banks_per_group: int
    rows: int
    row_size: int
    chips: int
    bus_bits: int
    BL: int
    CL: int
    CWL: int
    tRCD: int
    tRP: int
    tRAS: int
    tRC: int
    tRTP: int
    tWR: int
    tWTR_S: int
    tWTR_L: int
    tCCD_S: int
    tCCD_L: int
    tRRD_S: int
    tRRD_L: int
    tFAW: int
    tRTRS: int
    turnaround: int
    tRFC: int
    tREFI: int
    VDD: float
    IDD0: float
    IDD2N: float
    IDD3N: float
    IDD4R: float
    IDD4W: float
    IDD5AB: float

    @property
    def burst_cycles(self) -> int:
        return self.BL // 2

    @property
    def burst_bytes(self) -> int:
        return self.BL * self.bus_bits // 8

    @property
    def banks(self) -> int:
        """In one channel."""
        return self.ranks * self.bank_groups * self.banks_per_group


def _cycles(meaning: str, least: int = 1) -> Any:
    return setting(None, f"{meaning}, in DRAM cycles.", ge=least, le=10**6)


def _current(meaning: str) -> Any:
    return setting(None, f"One chip's current {meaning}, in mA.", ge=0, le=10**6)


class Datasheet(Settings):
    """What a device file holds. In a machine, a value that is not set is the device's."""

    tCK: Duration | None = setting(None, "The DRAM clock period.", ge=10**4, le=10**9)
    ranks: int | None = setting(None, "Ranks in a channel.", ge=1)
    bank_groups: int | None = setting(None, "Bank groups in a rank.", ge=1)
    banks_per_group: int | None = setting(None, "Banks in a group.", ge=1)
    rows: int | None = setting(None, "Rows in a bank.", ge=1, le=2**30)
    row_size: Bytes | None = setting(None, "Bytes in a row of a whole rank.", ge=1, le=2**20)
    chips: int | None = setting(None, "Chips in a rank, for energy.", ge=1, le=1024)
    bus_bits: int | None = setting(None, "Width of the data bus.", ge=8, le=1024)
    BL: int | None = setting(None, "Transfers in a burst, two a cycle.", ge=2, le=64)
    CL: int | None = _cycles("Read to its data")
    CWL: int | None = _cycles("Write to its data")
    tRCD: int | None = _cycles("Activate to read or write")
    tRP: int | None = _cycles("Precharge to activate")
    tRAS: int | None = _cycles("Activate to precharge")
    tRC: int | None = _cycles("Activate to activate in a bank (tRAS + tRP unless set)")
    tRTP: int | None = _cycles("Read to precharge")
    tWR: int | None = _cycles("End of write data to precharge", 0)
    tWTR_S: int | None = _cycles("End of write data to a read in another bank group", 0)
    tWTR_L: int | None = _cycles("End of write data to a read in the same bank group", 0)
    tCCD_S: int | None = _cycles("Between reads, or writes, in different bank groups")
    tCCD_L: int | None = _cycles("Between reads, or writes, in one bank group")
    tRRD_S: int | None = _cycles("Between activates in different bank groups")
    tRRD_L: int | None = _cycles("Between activates in one bank group")
    tFAW: int | None = _cycles("The window that holds at most four activates of a rank", 0)
    tRTRS: int | None = _cycles("Idle data bus before a read of another rank", 0)
    turnaround: int | None = _cycles(
        "Idle data bus from a read to a write (unless set, tRTRS; tRAS for ChampSim)", 0
    )
    tRFC: int | None = _cycles("Refresh to activate")
    tREFI: int | None = _cycles("Between refreshes of a rank")
    VDD: float | None = setting(None, "Supply voltage, in volts.", gt=0, le=100)
    IDD0: float | None = _current("while it activates and precharges")
    IDD2N: float | None = _current("on standby with every row closed")
    IDD3N: float | None = _current("on standby with a row open")
    IDD4R: float | None = _current("while it reads")
    IDD4W: float | None = _current("while it writes")
    IDD5AB: float | None = _current("while it refreshes")

    def given(self) -> dict[str, Any]:
        """The datasheet values that are set."""
        values = {name: getattr(self, name) for name in Device._fields}
        return {name: value for name, value in values.items() if value is not None}


def device_names() -> list[str]:
    return sorted(path.stem for path in DEVICES.glob("*.toml"))


@functools.cache
def _datasheet(name: str) -> Datasheet:
    return Datasheet(**tomllib.loads((DEVICES / f"{name}.toml").read_text(encoding="utf-8")))


class DramSettings(Datasheet):
    """Main memory: identical channels, each with its own controller."""

    device: str = setting("ddr4-3200", "The datasheet: ddr-800, ddr3-1600 or ddr4-3200.")
    channels: int = setting(1, "Channels, each with its own controller.", ge=1, le=64)
    controller: Literal["standard", "champsim"] = setting(
        "standard", "One that issues commands under the datasheet's timings, or ChampSim's."
    )
    controller_latency: Duration = setting(
        0, "Time that the chip adds to each request, in front of the controller.", le=10**12
    )
    page_policy: Literal["open", "closed"] = setting(
        "open", "Leave a row open after an access, or precharge it at once."
    )
    scheduler: Literal["fr-fcfs", "fcfs"] = setting(
        "fr-fcfs", "Serve whichever request is ready first, or serve them in order."
    )
    row_hit_cap: int = setting(
        4, "Accesses after which fr-fcfs may close a row that still has hits.", ge=1, le=10**9
    )
    read_queue: int = setting(32, "Reads that a controller admits.", ge=1, le=1024)
    write_buffer: int = setting(32, "Writes that it admits; it drains when full.", ge=1, le=1024)
    idle_drain: int = setting(
        8, "With idle banks, it drains when it holds more writes than this.", ge=0, le=1024
    )
    bank_queue: int = setting(8, "Requests that the scheduler sees for each bank.", ge=1, le=64)
    refresh: bool = setting(True, "Refresh each rank every tREFI.")
    address_map: str = setting(
        ":".join(ADDRESS_FIELDS), "The fields of an address, from the highest bits to the lowest."
    )
    xor_row: bool = setting(False, "XOR the row's bits into the bank, group and channel.")

    def _values(self) -> dict[str, Any]:
        return _datasheet(self.device).given() | self.given()

    @property
    def part(self) -> Device:
        """The device, with this machine's changes."""
        values = self._values()
        turnaround = values["tRAS" if self.controller == "champsim" else "tRTRS"]
        derived = {"tRC": values["tRAS"] + values["tRP"], "turnaround": turnaround}
        return Device(**(derived | values))

    def unused(self) -> dict[str, str]:
        unused = {}
        if self.scheduler == "fcfs" or self.page_policy == "closed":
            unused["row_hit_cap"] = "only fr-fcfs with open pages lets row hits overtake"
        if not self.refresh:
            unused |= dict.fromkeys(("tRFC", "tREFI", "IDD5AB"), "refresh is off")
        if self.controller == "champsim":
            unused |= dict.fromkeys(STANDARD_ONLY, "ChampSim's controller has no such rule")
        return unused

    @property
    def needs_rank_switch(self) -> bool:
        """Whether tRTRS matters: between ranks, or as the default turnaround."""
        values = self._values()
        return values["ranks"] > 1 or "turnaround" not in values

    @pydantic.field_validator("device")
    @classmethod
    def _known_device(cls, name: str) -> str:
        if name.lower() not in device_names():
            raise unknown_name("device", name, device_names())
        return name.lower()

    @pydantic.field_validator("address_map")
    @classmethod
    def _each_field_once(cls, text: str) -> str:
        fields = [field.strip() for field in text.lower().split(":")]
        if sorted(fields) != sorted(ADDRESS_FIELDS):
            raise ValueError(f"{text!r} is not an ordering of {':'.join(ADDRESS_FIELDS)}")
        return ":".join(fields)

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        device = self.part
        _check_geometry(device)
        _check_timing(device, self)
        for name in ("IDD0", "IDD4R", "IDD4W", "IDD5AB"):
            if getattr(device, name) < max(device.IDD2N, device.IDD3N):
                raise ValueError(f"{name} is below the standby currents IDD2N and IDD3N")
        return self


def _check_geometry(device: Device) -> None:
    for name in ("ranks", "bank_groups", "banks_per_group", "rows", "row_size", "bus_bits", "BL"):
        if getattr(device, name).bit_count() != 1:
            raise ValueError(f"{name} = {getattr(device, name)} is not a power of two")
    if device.banks > MOST_BANKS:
        raise ValueError(f"a channel has at most {MOST_BANKS} banks, not {device.banks}")
    if device.row_size < device.burst_bytes:
        raise ValueError(f"row_size is less than one burst of {device.burst_bytes} bytes")


def _check_timing(device: Device, settings: DramSettings) -> None:
    if device.tRC < device.tRAS + device.tRP:
        raise ValueError(f"tRC = {device.tRC} is less than tRAS + tRP")
    if settings.controller == "standard":
        _check_commands(device, settings)
    elif settings.refresh and device.tREFI <= device.tRFC:
        raise ValueError(f"tREFI = {device.tREFI} leaves no time for requests after tRFC")


def _check_commands(device: Device, settings: DramSettings) -> None:
    for name in ("tWTR", "tCCD", "tRRD"):
        short, long = getattr(device, f"{name}_S"), getattr(device, f"{name}_L")
        if device.bank_groups == 1 and getattr(settings, f"{name}_S") not in (None, long):
            raise ValueError(f"{name}_S has no effect with one bank group; set {name}_L")
        if device.bank_groups > 1 and short > long:
            raise ValueError(f"{name}_S = {short} is more than {name}_L = {long}")
    # Between two refreshes a rank must have time to close its rows and serve a request.
    closing = device.tRC + device.tRTP + device.CWL + device.BL + device.tWR + device.banks
    opening = device.tFAW + device.tRRD_L + device.tRCD
    bus = device.CL + device.tCCD_L + device.tWTR_L + device.tRTRS + device.turnaround
    least = device.tRFC + closing + opening + bus
    if settings.refresh and device.tREFI < least:
        raise ValueError(f"tREFI = {device.tREFI} leaves no time for requests; it needs {least}")
