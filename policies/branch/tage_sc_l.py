"""TAGE with a statistical corrector and a loop predictor (Seznec, CBP-5, 2016), in 64 KiB."""

from policies.branch._corrector import Corrector
from policies.branch._loops import Loops
from policies.branch._tage import Tage
from simulator.plugins import Branch, counter, register


class TageScL(Tage, Loops, Corrector):
    """The longest history seen before predicts; a loop count or a sum of biases may overrule it."""

    guess = register(bits=0)
    corrections = counter()

    def start(self) -> None:
        self.start_tagged()
        self.start_corrector()

    def predict(self, pc: int) -> bool:
        guess = self.predict_loop(pc, self.predict_tagged(pc))
        self.guess = self.correct(pc, guess, self.confidence, self.provider)
        self.corrections += self.guess != guess
        return self.guess == 1

    def on_outcome(self, branch: Branch) -> None:
        self.train_loop(branch.pc, branch.taken, self.tage_guess == 1, self.guess == 1)
        self.train_corrector(branch)
        self.train_tagged(branch.pc, branch.taken, self.guess != branch.taken)
        self.on_jump(branch)

    def on_jump(self, branch: Branch) -> None:
        self.record(branch)
        self.extend_path(branch.pc)
