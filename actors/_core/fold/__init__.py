"""From events to state: a run's, a session's, and the views that users get. It may import `data`."""
