"""Everything that is kept in SQLite. No other package holds SQL."""
