"""Files as people really save them give the clean file's result."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from support.folders import copy_folder, editing_json
from support.serving import scale

TEMPLATE = "{% for m in messages %}\n{{ m.content }}\n{% endfor %}\n{{ 1.5 * 3 }} {{ 0.25 | tojson }}\n"
SCHEMA = {"type": "number", "minimum": 0.25, "maximum": 0.75}
COMMANDS = [
    ["run", "{}", "--max-tokens=12", "--seed=1", "--logprobs=1", "--json", "--json-schema={}/schema.json"],
    ["mil", "fmt", "{}/p.mil"],
    ["mil", "run", "{}/p.mil", "--input=x={}/x.npy", "--output={}/out"],
]
COMMA = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
# As an app that embeds the library would have it.
SETS_THE_LOCALE = """#include <locale.h>
#include <stdlib.h>
__attribute__((constructor)) static void start(void) {
    if (!setlocale(LC_NUMERIC, "comma") || *localeconv()->decimal_point != ',') abort();
}"""


def reordered(text):
    def backwards(pairs):
        return dict(reversed(pairs))

    return json.dumps(json.loads(text, object_pairs_hook=backwards), indent="\t", ensure_ascii=False).encode()


def make(tiny, folder, change=lambda name, data: data):
    copy_folder(tiny, folder)
    with editing_json(folder / "generation_config.json") as settings:
        settings.update(do_sample=True, temperature=1.5, top_p=0.9)
    np.save(folder / "x.npy", np.float32([1, 2]))
    texts = {
        "chat_template.jinja": TEMPLATE,
        "schema.json": json.dumps(SCHEMA, indent=1),
        "p.mil": scale(2.5),
        "prompt": "the fox",
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    for path in folder.iterdir():
        if path.suffix not in (".safetensors", ".npy"):
            path.write_bytes(change(path.name, path.read_bytes()))
    return folder


def results(anneal, folder, **variables):
    def run(words):
        command = [anneal, *(word.format(folder) for word in words)]
        return subprocess.run(
            command,
            input=(folder / "prompt").read_bytes(),
            stdout=subprocess.PIPE,
            env=os.environ | variables,
            check=True,
        ).stdout

    reply, printed, _ = map(run, COMMANDS)
    reply = json.loads(reply)
    assert 0.25 <= float(reply["text"]) <= 0.75 and np.load(folder / "out/y.npy").tolist() == [2.5, 5]
    return reply["logprobs"], reply["usage"], printed


WAYS = {
    "a byte order mark": lambda name, data: b"\xef\xbb\xbf" + data,
    "CRLF": lambda name, data: data.replace(b"\n", b"\r\n"),
    "other key order": lambda name, data: reordered(data) if name.endswith(".json") else data,
}


@pytest.mark.parametrize("change", WAYS.values(), ids=WAYS)
def test_another_spelling_in_a_path_with_spaces_and_accents(anneal, tiny, tmp_path, change):
    assert results(anneal, make(tiny, tmp_path / "mön modèle (1) 100%", change)) == results(
        anneal, make(tiny, tmp_path / "clean")
    )


@pytest.mark.heavy
@pytest.mark.skipif(sys.platform != "linux", reason="it makes a locale of glibc's")
def test_a_decimal_comma(anneal, tiny, tmp_path):
    symbols = "".join(f"<U{code:04X}> /x{code:02x}\n" for code in range(128))
    (tmp_path / "map").write_text(f"<code_set_name> ANSI_X3.4-1968\n<escape_char> /\nCHARMAP\n{symbols}END CHARMAP\n")
    # It complains of the categories that are left out, and writes this one all the same.
    subprocess.run(
        ["localedef", "-c", "-f", tmp_path / "map", tmp_path / "comma"], input=COMMA.encode(), capture_output=True
    )
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "app.so"], input=SETS_THE_LOCALE.encode(), check=True
    )
    folder = make(tiny, tmp_path / "model")
    assert results(anneal, folder, LOCPATH=str(tmp_path), LD_PRELOAD=str(tmp_path / "app.so")) == results(
        anneal, folder
    )
