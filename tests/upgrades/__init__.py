"""Upgrading the journals that an earlier release wrote, beside real processes of that release."""
