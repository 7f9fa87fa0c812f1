"""Write the table of symptoms into docs/troubleshooting.md: python -m tests.support.troubleshooting"""

import re

from specdec.toolchain.llamacpp.symptoms import SYMPTOMS
from tests.support.models import ROOT

PAGE = ROOT / "docs" / "troubleshooting.md"
_TABLE = re.compile(r"^\| The log says \|.*\n(?:\|.*\n)*", re.MULTILINE)
_TYPED = re.compile(
    r"specdec (?:engine install|\w+)(?: DRAFTER| ORIGINAL| --target TARGET| --self-contained| --for ik)*"
    r"|(?<![\w-])--?[a-z][a-z-]*(?: (?:layer|on|0|none|mmap\+mlock|mlock|dio|draft-\w+)\b)?"
)


def render():
    def quoted(signs):
        return ", ".join(f"`{sign.strip()}`" for sign in signs)

    rows = ["| The log says | Cause | Next step |\n", "|---|---|---|\n"]
    for symptom in SYMPTOMS:
        signs = quoted(symptom.signs) + (f"; also {quoted(symptom.given[:1])}" if symptom.given else "")
        if symptom.names:
            signs = f"{quoted(symptom.signs[:1])} with {quoted(symptom.names)}"
        cause, fix = (_TYPED.sub(r"`\g<0>`", text) for text in (symptom.cause, symptom.fix))
        rows.append(f"| {signs} | {cause[0].upper()}{cause[1:]} | {fix.removesuffix('.')} |\n")
    return _TABLE.sub(lambda _: "".join(rows), PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(render())
