"""What Phrasebar is compared with. Run as a module, this is the empty gRPC server."""

import ctypes
import ctypes.util
import importlib.util
import json
import shutil
import subprocess
import sys

import grpc
import kenlm
import numpy as np
import uvloop

from phrasebar.v1 import suggestion_pb2 as api
from phrasebar.v1 import suggestion_pb2_grpc


class Empty(suggestion_pb2_grpc.SuggestionServiceServicer):
    async def Suggest(self, request, context):
        return api.SuggestResponse()

    async def SuggestStream(self, requests, context):
        while await context.read() is not grpc.aio.EOF:
            await context.write(api.SuggestResponse())


async def serve_empty(address):
    server = grpc.aio.server()
    suggestion_pb2_grpc.add_SuggestionServiceServicer_to_server(Empty(), server)
    server.add_insecure_port(address)
    await server.start()
    print("serving", flush=True)
    await server.wait_for_termination()


class AuthorsMethod:
    """The paper's way to draw: score every bigram successor with KenLM, then sample."""

    def __init__(self, lexicon, arpa):
        self._kenlm = kenlm.Model(str(arpa))
        self._trie = lexicon.model.trie
        self._vocabulary = lexicon.vocabulary

    def draw(self, query, random):
        start = kenlm.State()
        self._kenlm.NullContextWrite(start)
        for word in query.context:
            start = self._advance(start, word)
        bar = []
        firsts, chances = self._distribution(start, query.context[-1], query.prefix)
        for first in random.choice(len(firsts), min(3, len(firsts)), replace=False, p=chances):
            bar.append(phrase := [firsts[first]])
            state = start
            while len(phrase) < 6:
                state = self._advance(state, phrase[-1])
                words, chances = self._distribution(state, phrase[-1], "")
                phrase.append(words[random.choice(len(words), p=chances)])
        return bar

    def _advance(self, state, word):
        self._kenlm.BaseScore(state, word, following := kenlm.State())
        return following

    def _distribution(self, state, last, prefix):
        vocabulary, node, scratch = self._vocabulary, 1 + self._vocabulary.ids[last], kenlm.State()
        ids = self._trie.word[self._trie.children[node] : self._trie.children[node + 1]]
        words = [vocabulary.words[word] for word in ids[vocabulary.offered[ids]].tolist()]
        if prefix:
            words = [word for word in words if word.startswith(prefix)]
        words = words or [word for word in vocabulary.words if word.startswith(prefix)] or ["<unk>"]
        weights = 10 ** (
            2 * np.array([self._kenlm.BaseScore(state, word, scratch) for word in words])
        )
        return words, weights / weights.sum()


_PRESAGE_CONFIG = """<Presage>
<PredictorRegistry><PREDICTORS>DefaultSmoothedNgramPredictor</PREDICTORS></PredictorRegistry>
<ContextTracker><ONLINE_LEARNING>no</ONLINE_LEARNING></ContextTracker>
<Selector><SUGGESTIONS>3</SUGGESTIONS><REPEAT_SUGGESTIONS>yes</REPEAT_SUGGESTIONS></Selector>
<Predictors><DefaultSmoothedNgramPredictor><DBFILENAME>{}</DBFILENAME>
</DefaultSmoothedNgramPredictor></Predictors></Presage>"""


class Presage:
    """libpresage in this process, with a trigram model."""

    @staticmethod
    def is_installed():
        return ctypes.util.find_library("presage") and shutil.which("text2ngram")

    def __init__(self, text, database):
        if not database.exists():
            for order in "123":
                options = [
                    "-n",
                    order,
                    "-l",
                    "-f",
                    "sqlite",
                    "-a",
                    "-o",
                    database.with_suffix(".part"),
                ]
                subprocess.run(["text2ngram", *options, text], check=True, capture_output=True)
            database.with_suffix(".part").rename(database)
        (config := database.with_suffix(".xml")).write_text(
            _PRESAGE_CONFIG.format(database.resolve())
        )
        self._library = ctypes.CDLL(ctypes.util.find_library("presage"))
        self._handle = ctypes.c_void_p()
        self._past, self._future = ctypes.create_string_buffer(8192), ctypes.create_string_buffer(1)
        callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
        self._callbacks = [
            callback(lambda _, b=b: ctypes.addressof(b)) for b in (self._past, self._future)
        ]
        past, future = self._callbacks
        if self._library.presage_new_with_config(
            past, None, future, None, bytes(config), ctypes.byref(self._handle)
        ):
            raise RuntimeError("Presage did not start")

    def predict(self, text):
        self._past.value, words = text.encode()[-8000:], ctypes.POINTER(ctypes.c_char_p)()
        if self._library.presage_predict(self._handle, ctypes.byref(words)):
            raise RuntimeError("Presage failed")
        first = words[0]
        self._library.presage_free_string_array(words)
        return first


def llama_cpp_per_token(transformer, gguf_file, streams, context):
    """Seconds on one thread, for that many streams decoding together, in Q8_0."""
    if not (shutil.which("llama-batched-bench") and importlib.util.find_spec("gguf")):
        return None
    if not gguf_file.exists():
        _write_gguf(transformer, gguf_file)
    options = f"-t 1 -tb 1 -c 8192 -npp {context} -ntg 24 -npl {streams} --output-format jsonl"
    command = ["llama-batched-bench", "-m", gguf_file, *options.split()]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    line = next(line for line in (done.stdout + done.stderr).splitlines() if line.startswith("{"))
    return 1 / json.loads(line)["speed_tg"]


def _write_gguf(model, path):
    """The same weights, for timing alone: there is no tokenizer."""
    import gguf

    writer, shape, (tokens, width) = (
        gguf.GGUFWriter(path, "llama"),
        model.shape,
        model.embedding.shape,
    )
    writer.add_vocab_size(tokens)
    writer.add_tokenizer_model("none")
    writer.add_context_length(shape.longest)
    writer.add_embedding_length(width)
    writer.add_block_count(shape.layers)
    writer.add_feed_forward_length(model.layers[0].mlp_out.weight.shape[1])
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.key_heads)
    writer.add_layer_norm_rms_eps(model.epsilon)
    tensors = {"token_embd": model.embedding, "output_norm": model.final_norm.weight}
    edges = np.cumsum([shape.heads, shape.key_heads]) * shape.head_size
    names = "attn_norm attn_q attn_k attn_v attn_output ffn_norm ffn_gate ffn_up ffn_down"
    for number, layer in enumerate(model.layers):
        norm, joined, out, mlp_norm, wide, down = (part.weight for part in layer[:6])
        parts = (norm, *np.split(joined, edges), out, mlp_norm, *np.split(wide, 2), down)
        tensors |= {f"blk.{number}.{n}": p for n, p in zip(names.split(), parts, strict=True)}
    for name, tensor in tensors.items():
        kind = gguf.GGMLQuantizationType["Q8_0" if tensor.ndim > 1 else "F32"]
        writer.add_tensor(
            f"{name}.weight", gguf.quantize(tensor.astype("f4"), kind), raw_dtype=kind
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    uvloop.run(serve_empty(sys.argv[1]))
