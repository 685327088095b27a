"""Named voices: keeping them, searching them, and linking callers across recordings."""
