"""A run's log is named by the run's id. Every other log, and a sub-agent's run, has a name that no user can take."""

#: No run id may hold this. It starts the name of any log but a run's, and joins a child's id to its parent's.
RESERVED = "~"
_STOP = 2 * RESERVED
_CURSOR = 3 * RESERVED
_KEPT = 4 * RESERVED


def session_log(session_id: str) -> str:
    return RESERVED + session_id


def stop_log(run_id: str) -> str:
    return _STOP + run_id


def cursor_log(name: str) -> str:
    return _CURSOR + name


def kept_log(session_id: str) -> str:
    return _KEPT + session_id


def is_run_log(log: str) -> bool:
    return not log.startswith(RESERVED)


def is_stop_log(log: str) -> bool:
    return log.startswith(_STOP) and not log.startswith(_CURSOR)


def is_cursor_log(log: str) -> bool:
    return log.startswith(_CURSOR) and not is_kept_log(log)


def is_kept_log(log: str) -> bool:
    return log.startswith(_KEPT)


def is_session_log(log: str) -> bool:
    return not is_run_log(log) and not log.startswith(_STOP)


def subject_of(log: str) -> str:
    """The id of the run or the session that a log is about."""
    return log.lstrip(RESERVED)


def with_ancestors(run_id: str) -> list[str]:
    """The id of a run, and then that of each run above it."""
    ids = [run_id]
    while RESERVED in ids[-1]:
        ids.append(ids[-1].rpartition(RESERVED)[0])
    return ids
