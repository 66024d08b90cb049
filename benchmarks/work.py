"""The job that every contender is given, and the proof that it was done."""

from collections import Counter

PROMPT = "Refund order 7"
TOOL = "refund"
ARGUMENTS = {"order": "7", "cents": 1200}
RESULT = "refunded"
ANSWER = "Order 7 is refunded."


class WorkNotDone(Exception):
    """A contender skipped, repeated or reordered some of its work, so its figure is void."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise WorkNotDone(f"{what}: expected {wanted!r}, found {found!r}")


class Work:
    """Each run's model calls the tool `steps` times, one call a step, and then gives `answer`.

    A contender calls `review` before it approves a call, `tool` as the tool's body and `finished`
    with the answer. `run` is the contender's own name for the run. Nothing is kept of a finished run.
    `steps` may be lowered later, to make a run shorter.
    """

    def __init__(self, *, steps: int = 1, gated: bool = False, answer: str = ANSWER) -> None:
        self.steps = steps
        self.gated = gated
        self.runs = 0
        self._answer = answer
        self._approved: set[str] = set()
        self._calls: Counter[str] = Counter()
        self._unapproved = 0

    async def review(self, run: str) -> None:
        """Return when the decision is made."""
        self._approved.add(run)

    async def tool(self, run: str) -> str:
        # Counted, not raised: a contender would turn an exception into an error result and go on.
        self._unapproved += self.gated and run not in self._approved
        self._approved.discard(run)
        self._calls[run] += 1
        return RESULT

    def finished(self, run: str, answer: object) -> None:
        expect("the answer", answer, self._answer)
        expect("tool calls in a run", self._calls.pop(run, 0), self.steps)
        self.runs += 1

    def check(self, runs: int) -> None:
        """Raise unless `runs` runs have finished in all, and nothing else happened."""
        expect("finished runs", self.runs, runs)
        expect("tool calls with no approval", self._unapproved, 0)
        expect("tool calls outside a finished run", self._calls.total(), 0)
