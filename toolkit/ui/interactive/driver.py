"""Runs what an explorer is asked for, in the background, and keeps its message and its chart true meanwhile."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import ipywidgets as widgets

from ...experiment.loop import run_points
from ...experiment.session import RunOptions, Session
from ...results.ranking import DisagreementError
from ...results.rows import Knobs, Row
from ..style import FAILED, NONE_IS_BEST
from .board import Board
from .knob_controls import Control, values_of
from .latest import LatestWins
from .messages import error_paragraph, paragraph
from .verdicts import best_found, verdict
from .work import Batch, Lookup, Move, Search, Sweep, Work

# A run that ends sooner than this is drawn once, and not also as it starts.
DRAW_AFTER_S = 0.04


class Driver:
    """A move replaces the one before it. Sweeps and searches queue, and give way to moves."""

    def __init__(
        self, first: Session, options: RunOptions, controls: Mapping[str, Control], board: Board, message: widgets.HTML
    ) -> None:
        self._job = first.job
        # With the store's whole path, in case the notebook changes its folder.
        self._options = options._replace(store=first.store.path) if first.store else options
        self._controls, self._board, self._message = controls, board, message
        self._findings, self._pane = board.findings, board.pane
        self._changing = threading.RLock()
        self._move = self._started_move = Move({}, self._say)
        self._batches: list[Batch] = []  # in the order asked. One that is over stays until the next move
        self._notice = ""
        self._moves = LatestWins(self._run_move, lambda error: self._end(self._started_move, error_paragraph(error)))
        self._queue = LatestWins(self._run_batches, lambda error: self.notify(error_paragraph(error)))
        self._late_draw = threading.Timer(DRAW_AFTER_S, board.draw)
        self._is_closed = self._is_placing = False

    def _say(self) -> None:
        with self._changing:
            move = self._move
            batches = (batch.report(move.config) for batch in self._batches)
            self._message.value = "".join([*batches, move.ending or paragraph(move.doing()), self._notice])

    def _unfinished(self) -> list[Batch]:
        return [batch for batch in self._batches if not batch.is_over]

    def _end(self, move: Move, ending: str) -> None:
        move.ending = ending
        self._say()

    def notify(self, html: str) -> None:
        """Show something until the next move."""
        self._notice = html
        self._say()

    def _session(self, work: Work) -> Session:
        return Session(self._job, self._options, stop=work.stop, follower=work)

    def _verdict(self, config: Knobs, row: Row) -> str:
        return verdict(row, self._findings.recorded.get(self._findings.point(config)))

    def _keep(self, config: Knobs, row: Row) -> None:
        with self._changing:
            self._board.add(config, row)
            if self._move.ending and self._findings.point(config) == self._findings.current:
                self._move.ending = self._verdict(config, row)
            self._say()

    def moved(self, known: Row | None = None) -> None:
        """The controls have changed. `known` is their row, if it has just been measured."""
        with self._changing:
            if self._is_closed or self._is_placing:
                return
            self._move.is_replaced = True
            self._move = Move(values_of(self._controls), self._say)
            self._move.known = known
            self._move.ending = "".join(
                error_paragraph(each.refusal) for each in self._controls.values() if each.refusal
            )
            self._batches, self._notice = self._unfinished(), ""
            self._say()
            self._late_draw.cancel()
            self._late_draw = threading.Timer(DRAW_AFTER_S, self._board.draw)
            self._late_draw.start()
            self._moves.request()

    def _neighbours(self, config: Knobs) -> Iterator[Knobs]:
        """The settings that one step of one control would give."""
        for name, each in self._controls.items():
            for value in () if each.disabled else each.values[max(each.index - 1, 0) : each.index + 2]:
                yield config | {name: value}

    def _compile_ahead(self, session: Session, points: list[Knobs]) -> None:
        with suppress(Exception):  # it will show if the user moves there
            for config in session.configs(points):
                session.compile_ahead(config)
            if self._pane:
                self._pane.compile_ahead(points, session.stop)

    def _answer(self, move: Move, row: Row) -> None:
        with self._changing:
            if self._pane:
                self._pane.expect(self._findings.point(move.config), move.config, row)
            if not move.is_replaced:
                self._late_draw.cancel()
            if row is move.known:
                self._board.draw()
            else:
                self._board.add(move.config, row)
            self._end(move, self._verdict(move.config, row))

    def _run_move(self) -> None:
        """What the last setting began to compile goes on only if this one needs it."""
        move, earlier = self._move, self._started_move
        if move.ending:
            return self._board.draw()
        self._started_move = move
        try:
            session = self._session(move)
            self._compile_ahead(session, [move.config])
        finally:
            earlier.stop.set()
        if self._pane:
            self._pane.cancel()
        if move.known:
            self._answer(move, move.known)
        else:
            run_points(session, [move.config], lambda _, row: self._answer(move, row))
        if not (move.is_replaced or move.stop.is_set()):
            if self._pane:
                self._pane.runs.request()
            self._compile_ahead(session, list(self._neighbours(move.config)))

    def _enqueue(self, batch: Batch) -> None:
        """It takes the place of a summary of its own kind, and a second press of its button adds nothing."""
        with self._changing:
            alive = [(each.title, each.config) for each in self._unfinished() if not each.stop.is_set()]
            if self._is_closed or (batch.title, batch.config) in alive:
                return
            kept = [each for each in self._batches if not (each.is_over and each.title == batch.title)]
            self._batches = [*kept, batch]
            self._say()
            self._queue.request()

    def sweep(self, name: str) -> None:
        self._enqueue(Sweep(name, self._controls[name].values, values_of(self._controls), self._say, self._moves))

    def search(self, axes: Mapping[str, list[Any]], budget: int) -> None:
        kind = Lookup if self._findings.recorded else Search
        self._enqueue(kind(axes, budget, values_of(self._controls), self._say, self._moves))

    def _go_to_best(self, search: Search) -> str:
        """Move the controls there, unless the user has moved them meanwhile. It gives what to say."""
        try:
            best = self._board.best(search.config)
        except DisagreementError:
            return paragraph(NONE_IS_BEST, FAILED)
        if best is None:
            return paragraph("No setting of this problem has a time, so none is best.")
        config, row = best
        if values_of(self._controls) != search.config:
            return best_found(config, row) + paragraph("The controls were moved meanwhile, and so stay where they are.")
        self._is_placing = True
        try:
            for name, value in config.items():
                self._controls[name].move_to(value)
        finally:
            self._is_placing = False
        summaries = self._batches
        self.moved(known=None if self._findings.recorded else row)
        self._batches = summaries
        return best_found(config, row)

    def _run_batch(self, batch: Batch) -> None:
        batch.has_begun = True
        if not batch.stop.is_set():
            batch.run(self._session(batch), self._keep)
        if isinstance(batch, Search) and not batch.stop.is_set():
            with self._changing:
                batch.finding = self._go_to_best(batch)

    def _run_batches(self) -> None:
        while batch := next(iter(self._unfinished()), None):
            try:
                self._run_batch(batch)
            except Exception as error:  # the next may yet succeed
                batch.stop.set()
                batch.finding = error_paragraph(error)
            batch.is_over = True
            self._say()

    def stop(self) -> None:
        with self._changing:
            for work in (self._move, self._started_move, *self._unfinished()):
                work.stop.set()
            if self._pane:
                self._pane.cancel()
            self._end(self._move, self._move.ending or paragraph("stopped before this setting had a result"))
            if not self._is_closed:
                self._board.draw()

    def wait(self) -> None:
        self._queue.wait()
        self._moves.wait()
        if self._pane:
            self._pane.runs.wait()

    def close(self) -> None:
        self._is_closed = True
        self._late_draw.cancel()
        self.stop()
