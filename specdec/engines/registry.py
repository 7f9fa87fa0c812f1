"""Which engine a sweep runs on."""

from specdec.engines import builds
from specdec.engines.adapter import Rig, open_sweep_models
from specdec.engines.exllama import adapter as exllama
from specdec.engines.live import adapter as live
from specdec.engines.llama_python import adapter as llama_python
from specdec.engines.llamacpp import adapter as llamacpp
from specdec.engines.unusable import refuse_options
from specdec.progress import Consent
from specdec.tuning.options import SweepOptions


def prepare_rig(options: SweepOptions, context: int, consent: Consent) -> Rig:
    """`context` is the number of tokens that one request needs."""
    if options.urls:
        return live.prepare(options)
    models = open_sweep_models(options)
    if options.engine == "exllamav3" or (options.engine is None and exllama.is_meant(options, models)):
        return exllama.prepare(options, models, context, consent)
    refuse_options(options, ("bits",), "GGUF files", fix="Use --quant.")
    if options.engine == "llama-server":
        refuse_options(options, ("pythons",), "--engine llama-server", fix="Leave one of them out.")
    if len(options.servers) + len(options.pythons) > 1:
        return builds.prepare(options, models, context, consent)
    if options.pythons or options.engine == "llama-cpp-python":
        return llama_python.prepare(options, models, context, consent)
    return llamacpp.prepare(options, models, context, consent)
