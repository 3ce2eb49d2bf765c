"""Which of the names that exist a release's user docs show. Only those are pinned."""

import re

_PAGES = ("README.md", "docs/*.md", "integrations/*/README.md")
_PROGRAMS = ("examples/*.py", "examples/*.toml", "examples/*/*.go", "examples/*/*.js")
_CONTRACTS = "protos/**/*.proto"


class Manual:
    """The code in a checkout's user docs: code spans and blocks, the examples and the contracts.

    Each method takes one of the tables of surface.py, and returns the rows that the docs show.
    """

    def __init__(self, checkout):
        def read(*patterns):
            paths = [path for each in patterns for path in sorted(checkout.glob(each))]
            return [path.read_text(encoding="utf-8") for path in paths]

        found = re.findall(r"(?s)```.*?```|`[^`]+`", "\n".join(read(*_PAGES)))
        self._contracts = "\n".join(read(_CONTRACTS))
        self._code = "\n".join([*found, *read(*_PROGRAMS), self._contracts])
        self._words = set(re.findall(r"\w+", self._code))

    def shown(self, probe, answer):
        """A probe's answer, less the names that the docs do not show."""
        if probe == "flags":
            return {row: kind for row, kind in answer.items() if self._shows_flag(row, kind)}
        if probe == "errors":
            return self._by_word(answer)
        if probe == "recipes":
            names = {name: True for name in answer["names"] if self._has(re.escape(name))}
            return {"names": names, "keys": self._by_word(answer["keys"])}
        if probe == "python_names":
            return {row: kind for row, kind in answer.items() if self._shows_python(row, kind)}
        if probe == "server":
            return answer | self._of_server(answer)
        return answer

    def _has(self, pattern):
        return bool(re.search(rf"(?<![\w-]){pattern}(?![\w-])", self._code))

    def _by_word(self, table):
        return {name: value for name, value in table.items() if name in self._words}

    def _shows_flag(self, row, kind):
        """The docs name a flag once for all the commands that have it, or name its variable."""
        command, flag, choice = re.fullmatch(r"(.*?)(?: ([-$][^=]+)(?:=(.+))?)?", row).groups()
        if not self._shows_command(command):
            return False
        if choice:
            return self._has(flag) and self._has(re.escape(choice))
        if not flag or flag.startswith("$"):
            return True
        _, _, variable = kind.partition(", HEADSMITH_")
        return self._has(flag) or f"HEADSMITH_{variable}" in self._words

    def _shows_command(self, command):
        """In full, or as `models add`, or as `add` alone if the docs show its group."""
        if self._has(command):
            return True
        group, _, last = command.rpartition(" ")
        if self._has("`" + command.removeprefix("headsmith ")):
            return True
        return bool(group) and self._shows_command(group) and self._has(f"`{last}")

    def _shows_python(self, row, kind):
        path, _, parameter = row.rstrip("=)").partition("(")
        name = path.rpartition(".")[2]
        if kind == "generated":
            service = re.fullmatch(r"(?:add_)?(\w+Service)(?:Stub|Servicer\w*)", name)
            return bool(re.search(rf"\b{service[1] if service else name}\b", self._contracts))
        if name.startswith("__"):  # What `with` and `for` call.
            name = path.split(".")[-2]
        if name not in self._words:
            return False
        if parameter.startswith("$"):  # Its kind is its name. The docs pass the first unnamed.
            return parameter == "$1" or kind in self._words
        return not parameter or parameter.startswith("*") or parameter in self._words

    def _of_server(self, answer):
        routes = {route: True for route in answer["routes"] if self._shows_route(route)}
        metrics = {name: kind for name, kind in answer["metrics"].items() if self._metric(name)}
        labels = {}
        for name, all_labels in answer["labels"].items():
            if found := self._metric(name):
                shown = re.findall(r"\w+", " ".join(found))
                labels[name] = {each: True for each in all_labels if each in shown}
        return {"routes": routes, "metrics": metrics, "labels": labels}

    def _shows_route(self, route):
        path = re.escape(route.split()[1])
        return bool(re.search(rf"(`|:\d+|GET |POST ){path}(?![\w/-])", self._code))

    def _metric(self, name):
        """The labels in braces after each mention of it, which may leave out its prefix."""
        short = name.removeprefix("headsmith_")
        return re.findall(rf"(?:`|\bheadsmith_){short}(?:_total)?(\{{.*?\}})?`", self._code)
