"""File-to-file operations, which the command line calls. They return results and never print."""
