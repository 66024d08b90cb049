"""Events, messages, records, limits and errors, and the checks on what comes in. It imports nothing else of ours."""
