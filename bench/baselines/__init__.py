"""The least that could do the same job: no policy, no log and no API."""
