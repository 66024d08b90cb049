"""Send each approval that waits to a URL, and go on from the same place after a restart.

    pip install httpx
    python webhook.py runs.db http://localhost:8000/approvals webhook.cursor

The cursor is saved after each delivery, so a crash in between sends that approval again. The receiver can
tell by `Idempotency-Key`. An amended approval is sent again under a new key.
"""

import argparse
import logging
from pathlib import Path
from urllib.parse import quote

import httpx
import trio

import actors

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60


async def deliver(client, url, approval):
    """Try until the receiver answers 2xx. Later approvals wait their turn in the journal."""
    headers = {"Idempotency-Key": quote(f"{approval.id}.{approval.revision}")}
    pause = FIRST_PAUSE
    while True:
        try:
            response = await client.post(url, json=actors.records.dump(approval), headers=headers)
            if response.is_success:
                return
            problem = f"HTTP {response.status_code}"
        except httpx.TransportError as error:
            problem = type(error).__name__
        logging.warning("%s was not delivered (%s); trying again in %g s", approval.id, problem, pause)
        await trio.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE)


def save(path, cursor):
    draft = path.with_name(path.name + ".new")
    draft.write_text(cursor)
    draft.replace(path)


async def forward(journal, url, cursor_file):
    saved = cursor_file.read_text() if cursor_file.exists() else ""
    async with actors.open_runtime(journal, claim="none") as runtime, httpx.AsyncClient() as client:
        approvals = runtime.approvals(after=saved or None)
        async for approval in approvals:
            await deliver(client, url, approval)
            save(cursor_file, approvals.cursor)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("journal", help="a SQLite file or a postgresql:// URL")
    parser.add_argument("url", help="where each approval is posted as JSON")
    parser.add_argument("cursor_file", type=Path, help="where the place is kept")
    options = parser.parse_args()
    trio.run(forward, options.journal, options.url, options.cursor_file)
