"""A recorder that cannot fail: when something goes wrong it says so once, and goes on counting."""

import os
from collections.abc import Callable
from pathlib import Path

from hpcprof.clock import WARNING_PREFIX
from hpcprof.record import launchers, paths
from hpcprof.record.description import Description
from hpcprof.record.launchers import Placement
from hpcprof.record.rank import Rank
from hpcprof.record.recorder import Recorder
from hpcprof.record.salvage import Salvage, cause_of
from hpcprof.record.source import Source
from hpcprof.record.tally import Tally
from hpcprof.record.voice import Voice

_DROPS_WORTH_A_WARNING = 100  # a call that is left by an exception counts as one, and is for the report alone


class _TalliedRecorder(Recorder):
    def __init__(self, tally: Tally, task: Description, placement: Placement) -> None:
        super().__init__(tally, task, placement)
        self._tally = tally

    def flush(self) -> None:
        super().flush()
        self._tally.unsaved.clear()


class Guard:
    def __init__(self, collector: Source, task: Description, placement: Placement) -> None:
        self._task, self._placement = task, placement
        self._tally = Tally(collector, self._place)
        self._voice = Voice()
        self._recorder: Recorder | None = None
        self._salvage: Salvage | None = None
        # Kept, with all that its traceback holds: HDF5 writes to a file again when the last reference to it goes.
        self.failure: Exception | None = None
        try:
            self._recorder = _TalliedRecorder(self._tally, task, placement)
        except Exception as error:
            self._give_up(error)

    @property
    def placements(self) -> list[Placement]:
        return self._recorder.placements if self._recorder else [self._placement]

    def harvest(self) -> None:
        self._attempt(lambda recorder: recorder.harvest())

    def flush(self) -> None:
        self._attempt(lambda recorder: recorder.flush())
        self._pass_on_warnings()
        # Not at the end: by then a silent parent has more likely finished than been walled in.
        for sentence in (sentence for rank in self._ranks for sentence in rank.info.warnings):
            if sentence.startswith(WARNING_PREFIX):
                self._warn("clock", f"on {os.uname().nodename}: {sentence} The job and its recording go on.")

    def close(self, end_ns: int, end_state: str, exit_code: int) -> None:
        self._attempt(lambda recorder: recorder.close(end_ns, end_state, exit_code))
        self._pass_on_warnings()
        if self._recorder and self._salvage:
            self._recorder.stop_helpers()  # only now: other nodes take their time from this one

    @property
    def _ranks(self) -> list[Rank]:
        return self._recorder.ranks if self._recorder else []

    def _place(self, process: Description) -> Placement:
        return launchers.place_process(process.environment, self._task.environment, self._placement, process.pmi_server)

    def _attempt(self, action: Callable[[Recorder | Salvage], None]) -> None:
        if self._recorder and not self._salvage:
            try:
                action(self._recorder)
            except Exception as error:
                self._give_up(error)
        if self._salvage:
            action(self._salvage)

    def _give_up(self, error: Exception) -> None:
        self.failure = error
        name, words = cause_of(error)
        files = {rank.placement: rank.path for rank in self._ranks if rank.path and rank.descriptor is not None}
        self._salvage = Salvage(self._tally, name, self._placement, files)
        folder = paths.output_directory(self._placement)
        cause = words if name == "error" else f"cannot write to {folder} ({words})"
        self._warn("stopped", f"recording stopped on {os.uname().nodename}, and the job goes on: {cause}")

    def _pass_on_warnings(self) -> None:
        host = os.uname().nodename
        while self._tally.aloud:
            sentence = self._tally.aloud.pop(0)
            self._warn(sentence, sentence)
        if cause := self._tally.no_ring:
            self._warn("ring", f"a process on {host} is not recorded, and the job goes on: no shared memory ({cause})")
        if self._tally.dropped >= _DROPS_WORTH_A_WARNING and not self._salvage:
            self._warn("dropped", f"events were dropped on {host}, and the job goes on; the report counts them")

    def _warn(self, topic: str, message: str) -> None:
        placement, folder = self._home()
        self._voice.warn(topic, message, placement, folder)

    def _home(self) -> tuple[Placement, Path]:
        """Where this recorder meets the others of its launch."""
        if self._placement.size != 1 or len(self._ranks) == 1:
            for rank in self._ranks:
                if rank.path and (rank.placement.run == self._placement.run or rank.placement.launcher == "unknown"):
                    return rank.placement, rank.path.parent
        return self._placement, paths.launch_directory(self._placement)
