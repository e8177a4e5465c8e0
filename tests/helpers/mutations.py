"""Small changes to MLIR text, chosen so that many of the results still parse."""

import re
from collections import defaultdict

from mlirun.ir.definition import REGISTRY

_TOKENS = {
    "value": r"%[\w$.]+(?:#\d+)?",
    "block": r"\^\w+",
    "symbol": r"@[\w$.]+",
    "element": r"(?:(?<=[\d?*]x)|\b)(?:[su]?i\d+|b?f\d+|index)\b(?!\.)",
    "op": r"(?<![#!\w])[a-z]+\.[\w.]+",
    "float": r"-?\b\d+\.\d*(?:e[-+]?\d+)?",
    "integer": r"-?\b\d+|(?<=x)\d+(?=x)|\?",
    "string": r'"[^".\n]*"',
    "word": r"\b[a-zA-Z]\w*",
}
_TOKEN = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _TOKENS.items()))
_TYPE = re.compile(r"(?:memref|vector|complex|![\w.]+)<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>")
_AWKWARD_TEXT = ["", "a b", r"\22", r"x\0Ay", r"\00", r"\FF\FE", "é", "%s%n", "$0{}", "../x", "0"]
_TAKEN_NAMES = ["malloc", "free", "printf", "main", "llvm.x", "mgpuLaunchKernel", "memcpy"]
EDGES = {
    "element": (
        "i1 i2 i4 i7 i8 i16 i24 i32 i64 i128 ui8 si32 ui64 index f16 bf16 f32 f64 complex<f32>"
        " f8E4M3FN vector<2xf32> vector<3xi8> vector<1xi1> memref<f32> !llvm.ptr none"
    ).split(),
    "integer": (
        "0 0 1 1 2 3 5 7 8 31 32 33 64 255 1024 65536 -1 -2 ? 2147483647 -2147483648 4294967296"
        " 9223372036854775807 -9223372036854775808"
    ).split(),
    "float": ["0.0", "-0.0", "1.0e39", "1.0e-46", "1.0e999", "0x7FC00000"],
    "string": [f'"{text}"' for text in _AWKWARD_TEXT],
    "symbol": [f'@"{text}"' for text in _AWKWARD_TEXT + _TAKEN_NAMES],
}


def _tokens(text):
    found = defaultdict(list)
    for match in _TOKEN.finditer(text):
        found[match.lastgroup].append(match)
    return found


def _substitute(text, donor, rng):
    """One token, or every token that is spelt like it, becomes another of its kind."""
    tokens = _tokens(text)
    kind = rng.choice([*tokens, *["element", "integer", "op"] * 3])
    if not tokens[kind]:
        return text
    old = rng.choice(tokens[kind])
    choices = [each[0] for each in tokens[kind]]
    if kind in EDGES and rng.random() < (0.3 if kind == "symbol" else 0.8):
        choices = EDGES[kind]
    elif kind == "op":
        dialect = old[0].partition(".")[0] + "."
        choices = sorted(name for name in REGISTRY.ops if name.startswith(dialect)) or choices
    elif kind == "word" and rng.random() < 0.5:
        choices += [each[0] for each in _tokens(donor)[kind]]
    new = rng.choice(choices)
    if kind in ("element", "integer", "symbol") and rng.random() < 0.6:
        return _TOKEN.sub(lambda match: new if match[0] == old[0] else match[0], text)
    return text[: old.start()] + new + text[old.end() :]


def _retype(text, donor, rng):
    """A bracketed type changes a little or wholly, wherever it stands."""
    types = _TYPE.findall(text)
    if not types:
        return text
    old = rng.choice(types)
    new = rng.choice(
        [
            _substitute(old, donor, rng),
            _substitute(old, donor, rng),
            rng.choice(_TYPE.findall(donor) or types),
            re.sub(r"<[\d?]+x", "<", old, count=1),
            old.replace("<", f"<{rng.choice('0123?')}x", 1),
            f"{old[:-1]}, {rng.choice(['1', '3', '5', '#gpu.address_space<private>'])}>",
        ]
    )
    return text.replace(old, new, rng.choice([-1, -1, 1]))


def _edit_lines(text, donor, rng):
    lines = text.split("\n")
    at, to = rng.randrange(len(lines)), rng.randrange(len(lines))
    action = rng.choice(["delete", "move", "copy", "borrow"])
    line = rng.choice(donor.split("\n")) if action == "borrow" else lines[at]
    if action in ("delete", "move"):
        del lines[at]
    else:
        line = re.sub(r"^\s*%\w+", f"%copy{to}", line)
    if action != "delete":
        lines.insert(to, line)
    return "\n".join(lines)


def _edit_list(text, donor, rng):
    """An item of a list, such as an operand or an attribute, goes or stands twice."""
    items = list(re.finditer(r"(?<=[,(\[{<])[^,()\[\]{}\n]+(,?)", text))
    if not items:
        return text
    item = rng.choice(items)
    before, after = text[: item.start()], text[item.end() :]
    if rng.random() < 0.5:
        return before + item[0] + ("" if item[1] else ",") + item[0] + after
    return (before if item[1] else before.removesuffix(",")) + after


def mutate(text, donor, rng):
    """`donor` is another program, which lends words, types and lines."""
    change = rng.choice([_substitute] * 5 + [_retype] * 2 + [_edit_lines] * 2 + [_edit_list])
    return change(text, donor, rng)
