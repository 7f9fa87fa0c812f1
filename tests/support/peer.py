"""llama.cpp's own converter, as the reference for ours."""

import json
import subprocess
import sys

from tests.support.models import header_of, tensor_bytes

# One process serves many conversions, because importing torch takes longer than converting.
_LOOP = """
import json, os, runpy, sys
script, answers = sys.argv[1], os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
sys.path.insert(0, os.path.dirname(script))
for line in sys.stdin:
    sys.argv = [script, *json.loads(line)]
    runpy.run_path(script, run_name="__main__")
    print("done", file=answers, flush=True)
"""


class Converter:
    def __init__(self, llama_tree):
        self._command = [sys.executable, "-c", _LOOP, llama_tree / "convert_hf_to_gguf.py"]
        self._process = None

    def convert(self, drafter, target, quant, output):
        self.run(drafter, "--target-model-dir", target, "--outtype", quant, "--outfile", output)
        return output

    def run(self, *arguments):
        if not self._process or self._process.poll() is not None:
            self._process = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        print(json.dumps(list(map(str, arguments))), file=self._process.stdin, flush=True)
        if self._process.stdout.readline() != "done\n":
            self._process.wait()  # so that the next conversion gets a new one
            raise AssertionError("llama.cpp's converter failed")

    def close(self):
        if self._process:
            self._process.communicate()


def differences(ours, theirs):
    """The keys and tensors in which two drafter files differ, but for those that are meant to."""

    def content(path):
        header = header_of(path)
        own = ("general.", "specdec.", "dflash.attention.causal")
        values = {key: value for key, value in header.values.items() if not key.startswith(own)}
        return values | {name: (t.shape, t.dtype, tensor_bytes(path, t)) for name, t in header.tensors.items()}

    left, right = content(ours), content(theirs)
    return sorted(key for key in left | right if left.get(key) != right.get(key))
