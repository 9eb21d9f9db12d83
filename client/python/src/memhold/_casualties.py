"""Keeps a request that may be killing daemons from the last of them. `Caller` has a tally per call.

One daemon may die of anything, and then a request can be cut off more than once: there, and at a
follower that passed it on. So a request is stopped only when it has been cut off twice and two
different daemons have gone down. A leader that dies behind a follower shows as an address that no
longer answers.
"""

from memhold._connection import Connection
from memhold._refusal import OutcomeUnknown
from memhold._route import Address

HINT = "see those daemons' output before you send it again, since it may be what stopped them"


class Casualties:
    def __init__(self) -> None:
        self._cut_off: list[tuple[float, Address | None]] = []

    def note_cut_off(self, sent: float, lost: Address | None) -> None:
        """`lost` is the daemon whose connection died with the request on it, if one did."""
        self._cut_off.append((sent, lost))

    def forget_all_but_the_last(self) -> None:
        del self._cut_off[:-1]

    def check(self, connection: Connection) -> None:
        """Raises if the request must not be sent again."""
        if len(self._cut_off) < 2:
            return
        lost = [address for _, address in self._cut_off if address]
        down = list(dict.fromkeys(lost + connection.unreachable_since(self._cut_off[0][0])))
        if len(down) > 1:
            message = (
                f"{down[0]} and {down[1]} both went down while this request was being tried, so it "
                "was not sent again"
            )
            raise OutcomeUnknown(message, hint=HINT) from None
