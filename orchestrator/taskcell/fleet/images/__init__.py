"""A project's images: the `store` of their archives, their `names`, and the `pins` made at submission."""
