"""The on-chip network: a grid of wormhole routers."""

from simulator.errors import InputError
from simulator.settings.groups import Settings, setting
from simulator.settings.units import Bytes, Hertz

LONGEST_SIDE = 32


class MeshSettings(Settings):
    """A mesh with XY routing. Node `row * columns + column` has one router."""

    rows: int = setting(4, "Routers in each column.", ge=1, le=LONGEST_SIDE)
    columns: int = setting(8, "Routers in each row.", ge=1, le=LONGEST_SIDE)
    virtual_channels: int = setting(4, "Virtual channels on each link.", ge=1, le=64)
    router_stages: int = setting(4, "Cycles for a head flit to cross a router.", ge=1, le=16)
    link_cycles: int = setting(1, "Cycles for a flit to cross a link.", ge=1, le=16)
    flit_bytes: Bytes = setting(16, "Bytes that a link carries in a cycle.", ge=1, le=4096)
    buffer_flits: int = setting(5, "Depth of each virtual channel's buffer.", ge=1, le=1024)
    frequency: Hertz | None = setting(
        None, "The mesh's clock, if not the cores'.", ge=10**6, le=10**12
    )

    @property
    def nodes(self) -> int:
        return self.rows * self.columns

    def controller_nodes(self, count: int) -> list[int]:
        """Where memory controllers sit: at the corners, then spread round the periphery."""
        bottom, right = self.rows - 1, self.columns - 1
        periphery = [
            (row, column)
            for row in range(self.rows)
            for column in range(self.columns)
            if row in (0, bottom) or column in (0, right)
        ]
        if count > len(periphery):
            raise InputError(
                f"a {self.rows}x{self.columns} mesh has room for {len(periphery)} "
                f"memory controllers on its periphery, not {count}"
            )
        places = list(dict.fromkeys([(0, 0), (bottom, right), (0, right), (bottom, 0)]))

        def distances(place: tuple[int, int]) -> list[int]:
            return sorted(abs(place[0] - row) + abs(place[1] - column) for row, column in places)

        while len(places) < count:
            places.append(max(periphery, key=distances))
        return [row * self.columns + column for row, column in places[:count]]
