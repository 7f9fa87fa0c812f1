"""Keep tokens, paths and free text out of what is shared."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from specdec.numbering import numbered_apart
from specdec.quoting import HIDDEN, file_name
from specdec.toolchain.llamacpp.flags import parse_flags

_PRIVATE_FLAG = re.compile(
    r"(key|token|secret|password|code|prompt|template|message|grammar|schema|json|prefix|suffix|rpc|host"
    r"|ui.config|origins|runtime)$"
)
_PRIVATE_SHORT_FLAGS = ("-hft", "-p", "-r", "-j")
_PATH_FLAG = re.compile(r"(path|dir|file)$")
# Strings inside --chat-template-kwargs and --override-kv. One short word, such as "high", is a setting.
_FREE_TEXT = re.compile(r'(?:(?<=":)|(?<=": ))"(?![a-z]{1,8}")(?:\\.|[^"\\])*"|(?<==str:).+', re.DOTALL)
_ABSOLUTE = re.compile(r"/|\\\\|[A-Za-z]:[/\\]")
_RELATIVE = re.compile(r"(?:~|\.\.?)[/\\][^=]*|[^=:]*[/\\][^=:]*\.[A-Za-z]\w*(?::[\d.-]+)?,?")
_LISTED_FILE = re.compile(r".+?(?:\.gguf(?::[\d.-]+)?,|\Z)", re.DOTALL)
_WHOLE_HOME = re.compile(r"(?:/home|/Users|[A-Za-z]:[/\\]Users)[/\\][^/\\]+[/\\]?")
_SECRETS = re.compile(
    r"\b(?:hf_|sk-|ghp_|github_pat_)[\w-]{8,}|(?<=Bearer )\S+|(?<=://)[^\s'\"]*[^\s'\".,:)]"
    r"|(?:(?<=key=)|(?<=token=)|(?<=-key )|(?<=-token ))\S+",
    re.IGNORECASE,
)
# The folders of an absolute path. A space inside one counts only if a separator follows soon.
_FOLDER = r"[^\s/\\'\"<>]+(?: [^\s/\\'\"<>-][^\s/\\'\"<>]*){0,2}[/\\]+"
_HOME = re.compile(r"(?:/home/|/Users/|[A-Za-z]:\\Users\\)[^\s/\\'\"]+(?=[\s'\"]|$)(?![^/\\]{0,30}[/\\])")
_FOLDERS = re.compile(rf"(?<![\w<:/.\]])(?:~?/|[A-Za-z]:[/\\]+|\\\\)(?:{_FOLDER})+")


class Redactor:
    """`paths` are known to be paths, whatever they hold. Other paths are found by their shape."""

    def __init__(self, paths: Iterable[str] = (), urls: Iterable[str] = (), *, active: bool = True) -> None:
        self.active = active
        hosts = dict.fromkeys(url.rpartition("://")[2].partition("/")[0] for url in urls)
        self._servers = {host: f"server-{number}" for number, host in enumerate(hosts, 1) if host}
        self._shown = {path: last_part(path) for path in paths if _ABSOLUTE.match(path)}

    def learn_trials(self, ids: Sequence[str], settings: Iterable[tuple[str, object]]) -> None:
        """An id holds the varied settings, or a build's path. Hiding them must not make two trials one."""
        if not self.active:
            return
        for key, value in settings:
            if (shown := self._value(f"--{key}", str(value))) != str(value) and not isinstance(value, bool):
                self._shown[f"{key}={value}"] = f"{key}={shown}"
        names = {name: self.text(name) for name in ids}
        for name, shown in zip(names, numbered_apart(list(names.values()), " #"), strict=True):
            if shown != names[name]:
                self._shown[name] = shown

    def text(self, text: str) -> str:
        if not self.active:
            return text
        if known := "|".join(map(re.escape, sorted(self._shown, key=len, reverse=True))):
            text = re.sub(known, lambda found: self._shown[found[0]], text)
        for host, name in self._servers.items():  # numbered, since they may be all that tells two trials apart
            text = re.sub(rf"(\w+://)?(?<![\w.-]){re.escape(host)}(?![\w-]|:\w)", name, text)
        text = _FOLDERS.sub("", _HOME.sub("~", _SECRETS.sub(HIDDEN, text)))
        home = str(Path.home())
        return re.sub(rf"(?<!\w){re.escape(home)}(?!\w)", "~", text) if len(home) > 1 else text

    def error(self, error: str) -> str:
        """Below its first line, an error quotes the engine, which may quote a prompt."""
        return self.text(error.partition("\n")[0] if self.active else error)

    def command(self, words: Sequence[str]) -> list[str]:
        if not self.active:
            return list(words)
        shown = []
        for flag in parse_flags(words):
            name, equals, value = flag.spelling.partition("=")
            if not name.startswith("-"):  # the program
                shown += [last_part(flag.spelling), *(self._value("", word) for word in flag.values)]
            else:
                shown += [name + equals + (value and self._value(name, value))]
                shown += [self._value(name, word) for word in flag.values]
        return shown

    def _value(self, flag: str, value: str) -> str:
        if _PRIVATE_FLAG.search(flag) or flag in _PRIVATE_SHORT_FLAGS:
            return HIDDEN
        if _PATH_FLAG.search(flag) or _ABSOLUTE.match(value) or _RELATIVE.fullmatch(value):
            return "".join(map(last_part, _LISTED_FILE.findall(value)))
        return self.text(_FREE_TEXT.sub(HIDDEN, value))


def last_part(path: str) -> str:
    """The name of a file or folder. A home folder's is the user's."""
    return "~" if _WHOLE_HOME.fullmatch(path) or Path(path) == Path.home() else file_name(path) or path
