"""From bytes to events: a decoder makes a table of records, and selectors pick each event out of it."""
