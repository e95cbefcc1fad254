"""The widget that diagnoses a trace."""
