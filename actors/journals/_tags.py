"""Tags: the texts under which every journal lists a run and its waiting records, so that a filter need not scan.

A run has a tag for each key of its metadata, for its session, and for each run above it in its tree. None is
spent on its own id: a filter by session or by tree also looks at the run of that name. So the plainest run, which
is alone in its session and has no metadata, costs a commit nothing here.
"""

from __future__ import annotations

from .._core.data.log_names import RESERVED
from .._core.format.rows import RunRow
from .._core.format.tags import metadata_tags


def session_tag(session_id: str) -> str:
    return f"session {session_id}"


def tree_tag(run_id: str) -> str:
    return f"tree {run_id}"


def tags_of(run: RunRow) -> list[str]:
    tags = metadata_tags(run.metadata)
    if run.session_id != run.run_id:
        tags.append(session_tag(run.session_id))
    above = run.run_id
    while above := above.rpartition(RESERVED)[0]:
        tags.append(tree_tag(above))
    return tags
