"""Skills: functions that are kept on the host as source text, and are there by name in every session."""
