"""A policy and its rules as text that a person edits."""

import shlex
from contextlib import suppress
from pathlib import Path

import yaml

from taskcell.core.documents import parse_document
from taskcell.core.errors import BadInput
from taskcell.core.units import format_duration, format_size, parse_duration, parse_size
from taskcell.policy.document import Policy
from taskcell.policy.network import NetworkRule

_NAME = Path("policy")  # in a refusal
_SIZE, _DURATION = (format_size, parse_size), (format_duration, parse_duration)
_UNITS = (
    ("limits", "memory", _SIZE),
    ("limits", "disk", _SIZE),
    ("limits", "egress", _SIZE),
    ("limits", "time", _DURATION),
    ("approvals", "timeout", _DURATION),
)


def write_policy(policy: Policy) -> str:
    """All ASCII, so that a page shows it unchanged, and `read_policy` gives the same policy back."""
    fields = policy.model_dump(mode="json", exclude_none=True)
    for rule in (*fields["network"]["rules"], *fields["tools"]):
        if rule["approver"] == "any":
            del rule["approver"]
    for part, name, (write, read) in _UNITS:
        if (amount := fields[part].get(name)) is not None:
            with suppress(ValueError):
                if read(write(amount)) == amount:
                    fields[part][name] = write(amount)
    return yaml.safe_dump(fields, sort_keys=False)


def read_policy(text: str) -> Policy:
    if not text.strip():
        raise BadInput("The policy is empty. Reload the page to get it back, or write {} for the defaults.")
    return parse_document(Policy, text.encode(errors="surrogatepass"), _NAME)


def suggested_rule(suggestion: str | None) -> NetworkRule | None:
    """A denial suggests an `--allow` flag or a rule. None if a secret was masked out of it, say."""
    with suppress(ValueError, BadInput):
        if suggestion and suggestion.startswith("--allow "):
            return NetworkRule(allow=shlex.split(suggestion)[-1])
        if suggestion:
            return parse_document(NetworkRule, suggestion.encode(), _NAME)
    return None
