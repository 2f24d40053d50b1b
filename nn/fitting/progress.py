"""The progress bar of `fit`."""

import sys
import time
from typing import Any

from nn.history import History

QUIET_SECONDS = 1.0


class Progress:
    """A bar of epochs. If `show` is None it appears only once training has taken a while."""

    def __init__(self, epochs: int, show: bool | None) -> None:
        self._epochs, self._show = epochs, show
        self._start = time.monotonic()
        self._bar: Any = None
        self.update(History())

    def update(self, history: History) -> None:
        """Show the epochs done and the latest losses."""
        if self._bar is None:
            late = time.monotonic() - self._start >= QUIET_SECONDS
            # A notebook paints stderr red, as an error. A program without a console has neither.
            stream = sys.stdout if "ipykernel" in type(sys.stderr).__module__ else sys.stderr
            if stream is None or not (late if self._show is None else self._show):
                return
            # The plain bar suits notebooks too, and needs no widgets. Importing it takes longer
            # than a short fit.
            from tqdm import tqdm

            self._bar = tqdm(
                total=self._epochs, initial=len(history.loss), unit="epoch", file=stream
            )
        self._bar.set_postfix(history.latest(), refresh=False)
        self._bar.update(len(history.loss) - self._bar.n)

    def close(self) -> None:
        """Leave the bar as it stands."""
        if self._bar is not None:
            self._bar.close()
