"""From a user's files to the text that a compiler is given. docs/sources.md describes the steps."""
