"""From a state and a command to new events, and the plan of what to do next. It may import `data` and `fold`."""
