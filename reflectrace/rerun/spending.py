"""In a trial's fork: ask the ledger before each live request, and tell it afterwards what the request cost."""

from datetime import UTC, datetime
from pathlib import Path

from reflectrace.analysis.totals import is_billed
from reflectrace.capture import settings
from reflectrace.core import attributes as attr
from reflectrace.core.errors import ReflectraceError
from reflectrace.core.values import strings_in
from reflectrace.model import Step
from reflectrace.providers.prices import Billing
from reflectrace.providers.registry import ModelRequest
from reflectrace.providers.usage import Tokens
from reflectrace.rerun.ledger import Account, Ledger

_BYTES_A_TOKEN = 4
# A longer text with no space in it is a picture or a file, which is not billed by its length.
_LONGEST_WORD = 2000


class Spending:
    """`before_request` and `before_step` give the sentence with which to end the fork, or None to go on."""

    def __init__(self, account: Account) -> None:
        self._account, self._ledger = account, Ledger(Path(account.ledger))

    def before_request(self, request_id: str, asked: ModelRequest) -> str | None:
        try:
            guess = None if self._account.max_cost is None else self._likely_cost(asked)
            return _ending(self._ledger.hold(self._account, request_id, asked.target.model or "", guess))
        except ReflectraceError as error:
            return str(error)

    def before_step(self) -> str | None:
        try:
            return None if self._account.max_cost is None else _ending(self._ledger.check(self._account))
        except ReflectraceError as error:
            return str(error)

    def after_request(self, step: Step) -> None:
        if is_billed(step):
            model = step.attributes.get(attr.REQUEST_MODEL) or step.model or ""
            self._ledger.settle(self._account, step.id, model, step.usage)
        else:
            self._ledger.release(step.id)

    def _likely_cost(self, asked: ModelRequest) -> float | None:
        texts = (text for text in strings_in(asked.body) if len(text) < _LONGEST_WORD or " " in text)
        size = sum(len(text.encode(errors="replace")) for text in texts)
        tokens = Tokens(size // _BYTES_A_TOKEN + 1, self._ledger.longest_reply())
        target = asked.target
        billing = Billing([target.model or ""], target.provider, datetime.now(UTC), asked.http.address)
        return settings.current().prices.cost(tokens, billing)


def _ending(reason: str | None) -> str | None:
    return reason and f"The trial stopped this fork: {reason}."
