"""Four faults under other frameworks' agents, with their own approvals and with the gate, in real processes."""
