"""Why a run needs review."""

from enum import StrEnum

from taskcell.core.value import Value


class ReasonCode(StrEnum):
    CHECKS_FAILED = "checks_failed"
    NO_CHECKS = "no_checks"
    NO_CHANGE = "no_change"
    CHECKS_WEAKENED = "checks_weakened"
    PROTECTED_PATH = "protected_path"
    SECRET_IN_CHANGE = "secret_in_change"
    CONTENT_MISSING = "content_missing"
    AGENT_FAILED = "agent_failed"
    EMPTY_REPORT = "empty_report"
    BAD_CITATION = "bad_citation"
    LOG_DIVERGENCE = "log_divergence"
    REPLAY_DIVERGED = "replay_diverged"
    SETUP_FAILED = "setup_failed"
    TIMEOUT = "timeout"
    BUDGET_EXCEEDED = "budget_exceeded"
    CANCELLED = "cancelled"
    MODEL_UNAVAILABLE = "model_unavailable"
    VM_FAILED = "vm_failed"
    HOST_LOST = "host_lost"
    DELIVERY_FAILED = "delivery_failed"


class Reason(Value):
    """The message says what happened and what to do next."""

    code: ReasonCode
    message: str
