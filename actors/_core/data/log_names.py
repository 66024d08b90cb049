"""A run's log is named by the run's id. A session's log and a sub-agent's run have names that no user can take."""

#: No run id may hold this. It starts the name of a session's log, and joins a child's id to its parent's.
RESERVED = "~"


def session_log(session_id: str) -> str:
    return RESERVED + session_id


def is_session_log(log: str) -> bool:
    return log.startswith(RESERVED)
