from array import array

from llama_cpp import record


def LlamaPromptLookupDecoding(num_pred_tokens):
    record("lookup", num_pred_tokens)
    return lambda context: array("i", [context[-1] + 1] * num_pred_tokens)
