"""Find the table among a file's rows: its header, its notes and its summary rows."""
