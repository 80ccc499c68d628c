"""Message buses. `base` says what a stream needs of one, and each adapter provides it."""
