"""What really happened in one schedule, written down outside the journal."""

import collections
import contextvars
import random

import attrs
import trio

from actors.journals import MemoryJournal


class Runaway(BaseException):
    """The schedule would never end."""


@attrs.define
class Entry:
    """A tool's body was entered. `position` is how many events the journal held at that moment."""

    run_id: str
    call_id: str
    attempt: int
    arguments: dict
    key: str
    sandbox: object
    approved: bool
    process: str
    position: int
    returned: object = None
    answers: list = attrs.field(factory=list)


@attrs.define
class Decision:
    """Somebody decided a record, or tried to. `by` is unique, so the journal's events can be traced to it."""

    by: str
    record: object
    outcome: str
    value: object = None
    remember: bool | str = False
    sandbox: object = None
    #: `acknowledged`, `refused`, or `unknown` if they never heard.
    heard: str = "unknown"
    #: That of the run whose record they saw.
    identity: int = 0
    #: What was given as `by=`. A team's people decide many times, so this is not unique.
    person: object = None


class World:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        #: Whether every tool is approved by a team, and its records draw a crowd.
        self.is_teamwork = seed % 5 == 4
        #: Whether, all through the storm, any commit may be stored and yet be reported as failed.
        self.is_flaky = seed % 7 == 6
        self.journal = MemoryJournal()
        self.nursery = None
        self.outside = contextvars.Context()
        self.processes = []
        #: Whether faults have stopped.
        self.calm = False
        #: Whether models have stopped making calls.
        self.is_ending = False
        self.history = []
        self.broken = []
        self.reached = collections.Counter()

        #: How far the wall clock has been stepped.
        self.clock_steps = 0
        self.position = 0
        self.stored = []
        self.next_commit = trio.Event()
        self.last_activity = 0.0
        #: Who was last given each run's lease, and who wrote each commit.
        self.holders = {}
        self.writers = {}
        self.on_commit = lambda append: None

        self.entries = []
        self.decisions = {}
        self.revocations = []
        #: The identity of the run that has each id now. An id may be used again once its run is deleted.
        self.identities = {}
        #: The identity of the run that first had each record's id.
        self.records = {}
        #: By id and identity: runs whose start was acknowledged, whose cancel was asked for, and has returned.
        self.started = set()
        self.cancels_asked = set()
        self.cancelled = set()
        #: By id and identity: how many events the journal held once an order to stop the run was stored.
        self.orders = {}
        #: By process and run: how many more races the cancels that are yet to be recorded may lose.
        self.tries_left = {}
        #: From when to when the journal held back each commit that had a cancel.
        self.held_back = []
        self.closed_channels = set()
        self.full_sessions = set()
        self.messages = []
        #: The ids that have had a run deleted, and the ids and identities of those runs.
        self.deleted = set()
        self.gone = set()
        #: States that a live runtime showed.
        self.states = []
        #: Each run's log, as the checks last read it.
        self.logs = {}

    def note(self, who, what, *details):
        self.history.append((trio.current_time(), who, what, details))
        self.reached[what] += 1

    def fail(self, check, problem):
        self.broken.append(f"{check}: {problem}")

    def forget_the_deleted(self):
        """Nothing can be checked of a run whose log was removed."""
        self.started -= self.gone
        self.states = [state for state in self.states if (state.run_id, state.identity) not in self.gone]
        self.messages = [message for message in self.messages if message[0] not in self.gone]

    def seconds_held_back(self, within):
        """For how much of the last `within` seconds some cancel was being held back."""
        now, seconds = trio.current_time(), 0
        counted_to = now - within
        for start, end in self.held_back:
            seconds += max(0, min(end, now) - max(start, counted_to))
            counted_to = max(counted_to, end)
        return seconds

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *options):
        return options[int(self.rng.random() * len(options))]

    def story(self):
        return "\n".join(
            f"{at:9.3f} {who:6} {what} {' '.join(map(str, details))}"
            for at, who, what, details in self.history
        )
