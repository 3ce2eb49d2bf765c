"""The running batch: a model's decoding state and the search, kept in step."""

from headsmith_generator.engine.job import Job
from headsmith_shared.decoding.outcome import Outcome
from headsmith_shared.decoding.search import Search
from headsmith_shared.models.family import HeadlineModel


class Runner:
    def __init__(self, network: HeadlineModel) -> None:
        self._state = network.decoding_state()
        self._search = Search(network.device)

    def start(self, slot: int, job: Job) -> None:
        first_token = self._state.prefill(slot, job.prompt, job.settings.max_rows)
        self._search.add(slot, job.settings, first_token, job.end_tokens, job.constraint)

    def step(self) -> tuple[int, dict[int, Outcome]]:
        """One token for every live hypothesis. Returns the model's rows and the finished slots."""
        frontier = self._search.frontier()
        logits = self._state.step(frontier.tokens, frontier.parents, frontier.slots)
        outcomes = self._search.advance(frontier, logits.float().log_softmax(-1))
        for slot in outcomes:
            self._state.release(slot)
        return len(logits), outcomes

    def drop(self, slot: int) -> None:
        self._search.drop(slot)
        self._state.release(slot)
