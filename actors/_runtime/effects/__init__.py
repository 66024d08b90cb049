"""A run's children, which call the user's code: model call, gate and tool actor. They never import `store`."""
