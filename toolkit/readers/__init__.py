"""Other tools' files as tables, and what they say about an application's launches."""
