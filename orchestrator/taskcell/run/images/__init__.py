"""A run's image: its `root` disk, the `logins` that fetch it, and building one from a `recipe`."""
