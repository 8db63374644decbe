"""ChampSim's traces of CloudSuite, whose records have room for four destinations."""

from traces.formats.champsim import CLOUDSUITE, Champsim


class Cloudsuite(Champsim):
    """ChampSim's 96-byte CloudSuite records."""

    layout = CLOUDSUITE
    suffixes = (".cloudsuite",)
