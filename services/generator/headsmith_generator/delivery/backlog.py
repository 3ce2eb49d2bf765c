"""Which events wait, where they are, and which go next. Nothing here touches a disk or a socket."""

import threading
from collections import OrderedDict
from collections.abc import Collection
from itertools import islice

from headsmith.v1.events_pb2 import Event
from headsmith_shared.events.labels import Label

MEMORY_BYTES = 64 * 1024 * 1024  # For events that the disk has not taken.
_BATCH_EVENTS = 100  # Each is an open file while it is sent.
_BATCH_BYTES = 4 * 1024 * 1024

_Queue = OrderedDict[str, None]


class Backlog:
    """The waiting events, by the names of their files. Any thread may use it."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._sizes: dict[str, int] = {}  # Of all events. One that is being written is in no queue.
        self._bytes = 0
        self._in_memory: dict[str, Event] = {}
        self._memory_bytes = 0
        # This process's events go first, so that they never wait behind those that others left.
        self._own, self._found, self._put_off = _Queue(), _Queue(), _Queue()
        self._undeleted: set[str] = set()  # Files that are done with, but could not be removed.
        self._changed = threading.Condition()
        self._closed = False

    def __len__(self) -> int:
        return len(self._sizes)

    def oldest(self) -> str | None:
        with self._changed:
            return min(self._sizes, default=None)

    def on_disk(self) -> set[str]:
        with self._changed:
            return (self._sizes.keys() - self._in_memory.keys()) | self._undeleted

    def in_memory(self, name: str) -> Event | None:
        return self._in_memory.get(name)

    def unwritten(self) -> list[str]:
        with self._changed:
            return list(self._in_memory)

    def undeleted(self) -> list[str]:
        with self._changed:
            return list(self._undeleted)

    def admit(self, name: str, event: Event) -> list[str] | None:
        """Hold a new event in memory. Returns those that made way, or None if there is no room.

        Refused events make way, or in time they would keep out all the rest.
        """
        size = Label.parse(name).disk_bytes
        with self._changed:
            evicted, excess = [], self._bytes + size - self._most_bytes
            for each in self._put_off:
                if excess <= 0:
                    break
                evicted.append(each)
                excess -= self._sizes[each]
            if excess > 0 or self._memory_bytes + size > MEMORY_BYTES:
                return None
            for each in evicted:
                self.finish(each, has_file=True)
            self._add(name, size)
            self._in_memory[name] = event
            self._memory_bytes += size
            return evicted

    def written(self, name: str) -> None:
        """The disk has it now. If it was sent from memory meanwhile, the file is not needed."""
        with self._changed:
            if name in self._sizes:
                self._free_memory(name)
            else:
                self._undeleted.add(name)

    def ready(self, name: str) -> None:
        """A new event may be sent, whether or not the disk took it."""
        with self._changed:
            if name in self._sizes and name not in self._put_off:
                self._own[name] = None
                self._changed.notify_all()

    def match(self, known: set[str], listed: set[str]) -> None:
        """Follow what others did to the folder. `known` was `on_disk()` before the listing."""
        for name in sorted(listed - known):
            with self._changed:
                if name not in self._sizes and name not in self._undeleted:
                    self._add(name, Label.parse(name).disk_bytes)
                    self._found[name] = None
                    self._changed.notify_all()
        for name in known - listed:
            self.finish(name, has_file=False)

    def next_batch(self, timeout: float) -> list[str]:
        """Waits for events that have not been put off. They stay here until they are finished."""
        with self._changed:
            self._changed.wait_for(lambda: self._own or self._found or self._closed, timeout)
            return self._front_of(self._own or self._found)

    def next_retries(self) -> list[str]:
        with self._changed:
            return self._front_of(self._put_off)

    def put_off(self, name: str) -> None:
        with self._changed:
            if name in self._sizes:
                self._unqueue(name)
                self._put_off[name] = None

    def send_last(self, names: Collection[str]) -> None:
        with self._changed:
            for queue in (self._own, self._found, self._put_off):
                for name in names:
                    if name in queue:
                        queue.move_to_end(name)

    def finish(self, name: str, *, has_file: bool) -> None:
        """It waits no more. If it still has a file, that is to be removed and not sent again."""
        with self._changed:
            if name in self._sizes:
                self._unqueue(name)
                self._free_memory(name)
                self._bytes -= self._sizes.pop(name)
            if has_file:
                self._undeleted.add(name)
            else:
                self._undeleted.discard(name)

    def wait_until_sent(self, timeout: float) -> None:
        """All but those that were put off."""
        with self._changed:
            self._changed.wait_for(lambda: len(self._sizes) == len(self._put_off), timeout)

    def close(self) -> None:
        """Wake whoever waits for a batch."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _add(self, name: str, size: int) -> None:
        self._sizes[name] = size
        self._bytes += size

    def _unqueue(self, name: str) -> None:
        for queue in (self._own, self._found, self._put_off):
            queue.pop(name, None)
        self._changed.notify_all()

    def _free_memory(self, name: str) -> None:
        if self._in_memory.pop(name, None) is not None:
            self._memory_bytes -= self._sizes[name]

    def _front_of(self, queue: _Queue) -> list[str]:
        batch, size = [], 0
        for name in islice(queue, _BATCH_EVENTS):
            batch.append(name)
            size += self._sizes[name]
            if size >= _BATCH_BYTES:
                break
        return batch
