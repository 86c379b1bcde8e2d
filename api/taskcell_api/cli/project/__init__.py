"""The commands for projects, and for what each keeps: tokens, secrets, policies, webhooks and images."""
