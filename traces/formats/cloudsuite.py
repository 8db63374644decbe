"""ChampSim's traces of CloudSuite, whose records have room for four destinations."""

from traces.file import TraceFile
from traces.formats.champsim import CLOUDSUITE, Champsim


class Cloudsuite(Champsim):
    """ChampSim's 96-byte CloudSuite records."""

    layout = CLOUDSUITE
    suffixes = (".cloudsuite",)

    @classmethod
    def recognise(cls, file: TraceFile) -> float:
        """Standard records that all have a load fit this layout too, so they win a tie."""
        return 0.98 * super().recognise(file)
